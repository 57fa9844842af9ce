// A canvas that shows one frame with its overlay, and can be zoomed, panned and clicked.

import { createRedrawScheduler } from "report/dom.js";
import { addGestureListeners } from "report/gestures.js";
import { data } from "report/model.js";
import { clamp, roundUpStep } from "report/numbers.js";
import { drawOverlay, findTrackAtPoint, getMarkedPoint } from "report/overlay.js";
import { selectTrack, state, subscribe } from "report/state.js";

const MAX_SCALE = 24; // CSS pixels per image pixel
const MAX_FOCUS_SCALE = 8;
const VIEW_MARGIN = 40; // CSS pixels
const FOCUS_DIAMETER_COUNT = 7; // the shorter side of the canvas after zooming to a cell

// Creates a viewer on `canvas`. Any number of viewers can coexist.
//   source: provides `loadFrame(t)`; see app.js.
//   getFrameIndex(): the frame to show; it is evaluated after every state change.
//   onClick({ t, x, y, track, event }): (x, y) is in image pixels, and `track` can be undefined.
//   onViewChange(view): called after a change that did not come from `setView`.
//   drawAnnotations(context, frame, cssPixel): draws over the overlay; see `drawOverlay`.
// A `view` is { zoom, x, y }: the image point at the centre, and zoom 1 shows the whole frame.
// After each redraw, `canvas.dataset` holds `frame`, `scale`, `x` and `y`.
export function createViewer(canvas, source, options = {}) {
  const {
    getFrameIndex = () => state.t,
    onClick = ({ track }) => selectTrack(track),
    onViewChange = () => {},
    drawAnnotations = () => {},
  } = options;
  const [height, width] = data.shape;
  const defaultView = { zoom: 1, x: (width - 1) / 2, y: (height - 1) / 2 };
  const view = { ...defaultView };
  // Both scales are in CSS pixels per image pixel. A hidden canvas has no size.
  const getFitScale = () => Math.min(canvas.clientWidth / width, canvas.clientHeight / height) || 1;
  const getScale = () => getFitScale() * view.zoom;
  const clampZoom = (zoom) => clamp(zoom, 1, Math.max(2, MAX_SCALE / getFitScale()));

  // `displayedFrame` lags behind `getFrameIndex()` while a frame loads. One frame loads at a time.
  let displayedFrame = null;
  let isLoading = false;
  async function loadCurrentFrame() {
    const t = getFrameIndex();
    if (isLoading || (displayedFrame?.t === t && displayedFrame.data === data)) return;
    isLoading = true;
    try {
      displayedFrame = { t, data, ...(await source.loadFrame(t)) };
    } finally {
      isLoading = false;
    }
    scheduleRedraw();
    loadCurrentFrame();
  }

  const scheduleRedraw = createRedrawScheduler(canvas, (context, canvasWidth, canvasHeight) => {
    if (!displayedFrame) return;
    clampView();
    const scale = getScale();
    context.save();
    context.translate(canvasWidth / 2, canvasHeight / 2);
    context.scale(scale, scale);
    context.translate(-view.x, -view.y);
    // Dim the image, because contour colours have too little contrast on pure white.
    context.globalAlpha = state.layers.contours ? 0.85 : 1;
    context.drawImage(displayedFrame.image, -0.5, -0.5, width, height);
    drawOverlay(context, displayedFrame, 1 / scale);
    drawAnnotations(context, displayedFrame, 1 / scale);
    context.restore();
    drawScaleBar(context, canvasHeight, scale);
    Object.assign(canvas.dataset, { frame: displayedFrame.t, scale, x: view.x, y: view.y });
  });

  // Restricts the visible region to the frame. A margin keeps cells at its border fully visible.
  function clampView() {
    view.zoom = clampZoom(view.zoom);
    const margin = view.zoom > 1 ? VIEW_MARGIN : 0;
    const maxOffsetX = Math.max(0, width / 2 - (canvas.clientWidth / 2 - margin) / getScale());
    const maxOffsetY = Math.max(0, height / 2 - (canvas.clientHeight / 2 - margin) / getScale());
    view.x = clamp(view.x, defaultView.x - maxOffsetX, defaultView.x + maxOffsetX);
    view.y = clamp(view.y, defaultView.y - maxOffsetY, defaultView.y + maxOffsetY);
  }

  function setView(changes) {
    Object.assign(view, changes);
    clampView();
    scheduleRedraw();
  }

  function updateView(changes) {
    setView(changes);
    onViewChange({ ...view });
  }

  // `point` and `offset` are in CSS pixels, relative to the centre of the canvas.
  const getImagePoint = (point) => ({
    x: view.x + point.x / getScale(),
    y: view.y + point.y / getScale(),
  });
  const panView = (offset) => updateView(getImagePoint({ x: -offset.x, y: -offset.y }));

  // Without `fixedPoint`, the marked cell or else the centre keeps its position on the canvas.
  function zoomView(factor, fixedPoint) {
    const { x, y } = fixedPoint
      ? getImagePoint(fixedPoint)
      : ([getMarkedPoint(getFrameIndex())].find((point) => point && isInView(point, 1)) ?? view);
    const zoom = clampZoom(view.zoom * factor);
    const ratio = view.zoom / zoom;
    updateView({ zoom, x: x + (view.x - x) * ratio, y: y + (view.y - y) * ratio });
  }

  // Returns whether the image point is within the central `fraction` of the canvas.
  const isInView = ({ x, y }, fraction) =>
    2 * Math.abs(x - view.x) * getScale() <= fraction * canvas.clientWidth &&
    2 * Math.abs(y - view.y) * getScale() <= fraction * canvas.clientHeight;

  // Centres the view on one or two image points. A higher zoom is kept if both remain visible.
  function focusOnPoints([first, second = first]) {
    const side = Math.min(canvas.clientWidth, canvas.clientHeight);
    const cellScale = Math.min(MAX_FOCUS_SCALE, side / (FOCUS_DIAMETER_COUNT * data.diameter));
    const extent = Math.hypot(first.x - second.x, first.y - second.y) + 2 * data.diameter;
    const scale = Math.min(Math.max(getScale(), cellScale), side / extent);
    const [x, y] = [(first.x + second.x) / 2, (first.y + second.y) / 2];
    updateView({ zoom: scale / getFitScale(), x, y });
  }

  addGestureListeners(canvas, {
    onPan: panView,
    onZoom: zoomView,
    onClick(point, event) {
      if (!displayedFrame) return;
      const imagePoint = getImagePoint(point);
      const track = findTrackAtPoint(displayedFrame, imagePoint);
      onClick({ t: displayedFrame.t, ...imagePoint, track, event });
    },
  });

  subscribe((changes) => {
    const markedPoint = "t" in changes && getMarkedPoint(getFrameIndex());
    if (changes.focusPoints) focusOnPoints(changes.focusPoints);
    else if (markedPoint && !isInView(markedPoint, 0.9))
      updateView({ x: markedPoint.x, y: markedPoint.y });
    loadCurrentFrame();
    scheduleRedraw();
  });

  return { panView, zoomView, setView, resetView: () => updateView(defaultView) };
}

// `scale` is in CSS pixels per image pixel.
function drawScaleBar(context, canvasHeight, scale) {
  const unitsPerCssPixel = data.units.pixel_size / scale;
  const length = roundUpStep(40 * unitsPerCssPixel);
  Object.assign(context, { fillStyle: "#fff", shadowColor: "#000", shadowBlur: 3 });
  context.fillRect(12, canvasHeight - 14, length / unitsPerCssPixel, 3);
  context.fillText(`${length} ${data.units.length_unit}`, 12, canvasHeight - 20);
}
