// The lineage trees, with time on the x axis. Only the rows in the viewport are drawn.

import { $, createRedrawScheduler, getThemeColor } from "report/dom.js";
import { consumeVerticalArrow } from "report/keyboard.js";
import { data, getAxisTime, getFrameAtAxisTime, isInFrame, lastFrame } from "report/model.js";
import { trackByLabel, tracksByFrame } from "report/model.js";
import { clamp, computeTicks } from "report/numbers.js";
import { isDimmed, seekToFrame, selectTrack, showTrack, state, subscribe } from "report/state.js";

// All in CSS pixels.
const [MARGIN_LEFT, MARGIN_RIGHT, MARGIN_Y] = [46, 24, 6];
const ROW_HEIGHT_RANGE = [8, 22];
const MAX_CLICK_DISTANCE = 12;

function drawPolyline(context, lineWidth, dashPattern, points) {
  context.lineWidth = lineWidth;
  context.setLineDash(dashPattern);
  context.beginPath();
  for (const point of points) context.lineTo(...point);
  context.stroke();
}

// Returns the scales of a tree of `rowCount` rows in a viewport of `width` × `height` CSS pixels.
function computeLayout(rowCount, width, height) {
  const rowHeight = clamp((height - 2 * MARGIN_Y) / rowCount, ...ROW_HEIGHT_RANGE);
  const frameWidth = (width - MARGIN_LEFT - MARGIN_RIGHT) / Math.max(1, lastFrame);
  return {
    contentHeight: Math.floor(rowCount * rowHeight + 2 * MARGIN_Y),
    getX: (t) => MARGIN_LEFT + t * frameWidth,
    getY: (track) => MARGIN_Y + (track.row + 0.5) * rowHeight,
    getFrame: (x) => Math.round((x - MARGIN_LEFT) / frameWidth),
  };
}

// Draws the tracks that intersect the range from `minY` to `maxY`.
function drawTracks(context, { getX, getY }, minY, maxY) {
  const [labelColor, markerColor] = ["muted", "warning"].map(getThemeColor);
  Object.assign(context, { textAlign: "right", textBaseline: "middle", fillStyle: labelColor });
  for (const track of data.tracks) {
    const { parent } = track;
    const [y, parentY, beginX] = [getY(track), getY(parent ?? track), getX(track.begin)];
    if (Math.max(parentY, y) < minY || Math.min(parentY, y) > maxY) continue;
    context.globalAlpha = 1;
    if (!parent) context.fillText(track.label, beginX - 6, y);
    context.globalAlpha = isDimmed(track) ? 0.5 : 1;
    context.strokeStyle = track.color;
    if (parent) {
      const forkX = getX(parent.end);
      const dashPattern = track.begin > parent.end + 1 ? [1, 3] : [];
      drawPolyline(context, 1.2, dashPattern, [[forkX, parentY], [forkX, y], [beginX, y]]);
    }
    const isSelected = track === state.track;
    if (isSelected) context.strokeStyle = "#fff";
    drawPolyline(context, isSelected ? 4 : 2.4, [], [[beginX, y], [getX(track.end) + 0.1, y]]);
  }
  if (state.track && isInFrame(state.track, state.t)) {
    Object.assign(context, { globalAlpha: 1, fillStyle: markerColor });
    context.beginPath();
    context.arc(getX(state.t), getY(state.track), 4, 0, 2 * Math.PI);
    context.fill();
  }
}

// Returns the track nearest to (x, y), if it is within `MAX_CLICK_DISTANCE`. The vertical line of a
// fork belongs to the mother, and the horizontal line that leads to a track belongs to that track.
function findNearestTrack({ getX, getY }, x, y) {
  const getBoxDistance = (minX, maxX, minY, maxY) =>
    Math.hypot(x - clamp(x, minX, maxX), y - clamp(y, minY, maxY));
  let [nearestTrack, minDistance] = [undefined, MAX_CLICK_DISTANCE];
  for (const track of data.tracks) {
    const [trackY, endX] = [getY(track), getX(track.end)];
    // A founder's line is extended over its label, and a daughter's starts just after the fork.
    const startX = track.parent ? getX(track.parent.end) + 1 : getX(track.begin) - 24;
    const forkYs = [trackY, ...track.children.map(getY)];
    const distance = Math.min(
      getBoxDistance(startX, endX, trackY, trackY),
      getBoxDistance(endX, endX, Math.min(...forkYs), Math.max(...forkYs)),
    );
    if (distance < minDistance) [nearestTrack, minDistance] = [track, distance];
  }
  return nearestTrack;
}

// Shows the track of the current frame that is next above (-1) or below (1) the selected one.
function showAdjacentTrack(direction) {
  const getOrder = (track) => direction * track.row;
  const [track] = tracksByFrame[state.t]
    .filter((track) => !state.track || getOrder(track) > getOrder(state.track))
    .sort((a, b) => getOrder(a) - getOrder(b));
  if (track) showTrack(track);
}

function initTrackSearch() {
  const [input, status] = [$("#track-search"), $("#track-search-status")];
  function searchTrack() {
    const query = input.value.trim();
    const track = /^\d+$/.test(query) && trackByLabel.get(Number(query));
    if (track) showTrack(track);
    else selectTrack(null);
    const isMissing = query !== "" && !track;
    status.textContent = isMissing ? "Not found" : "";
    input.ariaInvalid = String(isMissing);
  }
  input.oninput = searchTrack;
  input.onfocus = () => input.select();
  input.onkeydown = (event) => {
    if (event.key === "Escape") input.value = "";
    if (event.key === "Escape" || event.key === "Enter") searchTrack();
    if (event.key === "Enter" && state.track) $("#movie").focus({ preventScroll: true });
  };
}

export function initTree() {
  const [canvas, scrollContainer, content] = [$("#tree"), $("#tree-scroll"), $("#tree-extent")];
  let rowCount = 1;
  const getLayout = () => computeLayout(rowCount, canvas.clientWidth, scrollContainer.clientHeight);

  const scheduleRedraw = createRedrawScheduler(canvas, (context, width, height) => {
    const layout = getLayout();
    content.style.height = `${layout.contentHeight}px`;
    const { offsetTop: top, scrollTop } = scrollContainer;
    const [gridColor, labelColor] = ["border", "muted"].map(getThemeColor);
    const { step } = data.time_axis;
    context.textAlign = "center";
    for (const time of computeTicks(getAxisTime(0), getAxisTime(lastFrame), width / 60, step)) {
      const x = Math.round(layout.getX(getFrameAtAxisTime(time)));
      context.fillStyle = gridColor;
      context.fillRect(x, top - 4, 1, height);
      context.fillStyle = labelColor;
      context.fillText(time, x, top - 8);
    }
    if (!data.tracks.length) context.fillText("No cells", width / 2, height / 2);
    context.fillStyle = getThemeColor("text");
    context.fillRect(layout.getX(state.t) - 0.5, top - 4, 1, height);

    context.rect(0, top, width, height);
    context.clip();
    context.translate(0, top - scrollTop);
    drawTracks(context, layout, scrollTop - MARGIN_Y, scrollTop + height);
  });

  scrollContainer.onscroll = scheduleRedraw;
  scrollContainer.onkeydown = (event) => {
    const direction = consumeVerticalArrow(event);
    if (direction) showAdjacentTrack(direction);
  };
  content.onclick = ({ offsetX: x, offsetY: y }) => {
    const layout = getLayout();
    const track = findNearestTrack(layout, x, y);
    if (track) showTrack(track, layout.getFrame(x));
    else seekToFrame(layout.getFrame(x));
  };
  initTrackSearch();

  subscribe(({ track, hasNewData }) => {
    if (hasNewData) {
      rowCount = data.tracks.reduce((count, { row }) => Math.max(count, row + 1), 1);
      content.style.height = `${getLayout().contentHeight}px`;
      $("#tree-axis-title").textContent = data.time_axis.title;
    }
    if (track) {
      const { scrollTop, clientHeight } = scrollContainer;
      const offset = getLayout().getY(track) - scrollTop;
      if (offset < MARGIN_Y || offset > clientHeight - MARGIN_Y)
        scrollContainer.scrollTop += offset - clientHeight / 2;
    }
    scheduleRedraw();
  });
}
