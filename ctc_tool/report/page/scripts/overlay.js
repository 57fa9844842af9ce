// The overlay on a frame: contours, trails, labels and markers, in image pixel coordinates.
// A `frame` is { t, image, contours }, where `contours` is the output of `encode_frame_contours`.

import { getThemeColor } from "report/dom.js";
import { data, errorsByFrame, getDetectionIndex, getPosition } from "report/model.js";
import { isInFrame, tracksByFrame } from "report/model.js";
import { clamp } from "report/numbers.js";
import { isDimmed, state } from "report/state.js";

// Returns the path of `contours`, each of which is delta-encoded as [x, y, dx, dy, dx, dy, ...].
function createContourPath(contours) {
  const path = new Path2D();
  for (const contour of contours) {
    let [x, y] = contour;
    path.moveTo(x, y);
    for (let i = 2; i < contour.length; i += 2)
      path.lineTo((x += contour[i]), (y += contour[i + 1]));
    path.lineTo(contour[0], contour[1]);
  }
  return path;
}

// Returns the trajectory of `track` and its ancestors over `data.trail_frames` frames before `t`.
function createTrailPath(track, t) {
  const path = new Path2D();
  const firstFrame = t - data.trail_frames;
  for (let ancestor = track; ancestor; ancestor = ancestor.parent) {
    const begin = Math.max(ancestor.begin, firstFrame);
    for (let frame = Math.min(t, ancestor.end); frame >= begin; frame--) {
      const index = getDetectionIndex(ancestor, frame);
      path.lineTo(data.detections.x[index], data.detections.y[index]);
    }
    if (ancestor.begin <= firstFrame) break;
  }
  return path;
}

// Cells that do not intersect the displayed z slice have no contours.
const getVisibleTracks = ({ t, contours }) =>
  tracksByFrame[t].filter((track) => contours[track.label]);

// Returns the track whose contour contains the image point (x, y) in `frame`, else the nearest
// track within half of `data.diameter`, else undefined.
export function findTrackAtPoint(frame, { x, y }) {
  function getDistance(track) {
    const position = getPosition(track, frame.t);
    return Math.hypot(position.x - x, position.y - y);
  }
  const tracks = getVisibleTracks(frame).sort((a, b) => getDistance(a) - getDistance(b));
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  const containsPoint = (track) =>
    context.isPointInPath(createContourPath(frame.contours[track.label]), x, y);
  return (
    tracks.find(containsPoint) ?? tracks.find((track) => getDistance(track) < data.diameter / 2)
  );
}

// Returns the image point that the selection marks in frame `t`, or undefined.
export function getMarkedPoint(t) {
  const { reviewItem, track } = state;
  return (
    [reviewItem, reviewItem?.source].find((location) => location?.t === t) ??
    (track && isInFrame(track, t) ? getPosition(track, t) : undefined)
  );
}

// Draws a ring with a centre mark. It is smaller than a cell, unless cells are only a few CSS
// pixels wide. `cssPixel` is the size of one CSS pixel in image pixels.
export function drawMarker(context, { x, y }, cssPixel, color, radiusFactor = 1) {
  const path = new Path2D();
  const radius = radiusFactor * clamp(0.25 * data.diameter, 5 * cssPixel, 12 * cssPixel);
  path.arc(x, y, radius, 0, 2 * Math.PI);
  path.moveTo(x + 0.75 * cssPixel, y);
  path.arc(x, y, 0.75 * cssPixel, 0, 2 * Math.PI);
  context.setLineDash([]);
  for (const [strokeStyle, width] of [["#000", 3.5], [color, 2]])
    Object.assign(context, { strokeStyle, lineWidth: width * cssPixel }).stroke(path);
}

// Draws the visible layers of `frame`. `cssPixel` is the size of one CSS pixel in image pixels.
export function drawOverlay(context, frame, cssPixel) {
  const { t } = frame;
  const { layers, reviewItem } = state;
  const baseWidth = cssPixel * clamp(data.diameter / cssPixel / 14, 1, 2);
  function strokePath(path, color, lineWidth, dashPattern = []) {
    context.strokeStyle = color;
    context.lineWidth = lineWidth;
    context.setLineDash(dashPattern.map((length) => length * cssPixel));
    context.stroke(path);
  }
  function drawLabel(track) {
    const { x, y } = getPosition(track, t);
    // The label of the selected cell is raised above its marker.
    const baseline = y + (track === state.track ? -16 : 4) * cssPixel;
    Object.assign(context, { strokeStyle: "#000", fillStyle: "#fff", lineWidth: 3 * cssPixel });
    context.setLineDash([]);
    context.strokeText(track.label, x, baseline);
    context.fillText(track.label, x, baseline);
  }

  const tracks = getVisibleTracks(frame);
  for (const track of tracks) {
    const opacity = isDimmed(track) ? 0.6 : 1;
    context.globalAlpha = 0.7 * opacity;
    if (layers.trails) strokePath(createTrailPath(track, t), track.color, 0.8 * baseWidth);
    context.globalAlpha = opacity;
    if (layers.contours) {
      const isSelected = track === state.track;
      const [color, lineWidth] = isSelected ? ["#fff", 1.5 * baseWidth] : [track.color, baseWidth];
      const path = createContourPath(frame.contours[track.label]);
      const isInterpolated = data.detections.interpolated[getDetectionIndex(track, t)];
      if (isSelected) strokePath(path, "#000", lineWidth + 3 * cssPixel);
      strokePath(path, color, lineWidth, isInterpolated ? [3, 5] : []);
    }
  }

  context.globalAlpha = 1;
  const isInSlice = ({ z_range: [start, stop] }) => start <= data.z && data.z < stop;
  const errorColor = getThemeColor("error");
  for (const error of (layers.errors && errorsByFrame.get(t)) || [])
    if (data.z === null || isInSlice(error)) drawMarker(context, error, cssPixel, errorColor, 0.75);
  const highlightColor = getThemeColor("warning");
  const source = reviewItem?.source;
  if (source && source.t <= t && t <= reviewItem.t) {
    const linkPath = new Path2D(`M ${source.x} ${source.y} L ${reviewItem.x} ${reviewItem.y}`);
    strokePath(linkPath, highlightColor, 3 * cssPixel, [1, 5]);
  }
  const markedPoint = getMarkedPoint(t);
  if (markedPoint) drawMarker(context, markedPoint, cssPixel, highlightColor);

  Object.assign(context, { font: `600 ${11 * cssPixel}px system-ui`, textAlign: "center" });
  if (layers.labels) tracks.forEach(drawLabel);
}
