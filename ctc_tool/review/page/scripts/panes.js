// The three frames: the current one between those of the selected cell's predecessor and successors.

import { $, getThemeColor } from "report/dom.js";
import { data, getPosition, isInFrame, lastFrame } from "report/model.js";
import { clamp } from "report/numbers.js";
import { drawMarker } from "report/overlay.js";
import { state, subscribe } from "report/state.js";
import { createViewer } from "report/viewer.js";
import { handleClick, toolClicks } from "review/commands.js";
import { getLinkedCells, getSelectedCell } from "review/selection.js";

// By the ID of its canvas, the direction in time of each pane.
const DIRECTIONS = { before: -1, movie: 0, after: 1 };
const viewers = {};

const isCellShown = () => state.track !== null && isInFrame(state.track, state.t);
const listLinkedCells = (direction) =>
  direction && isCellShown() ? getLinkedCells(getSelectedCell(), direction) : [];

// Returns the frame of a pane, which can be outside the movie. Across a gap, it is not adjacent.
function getPaneFrame(direction) {
  const frames = listLinkedCells(direction).map(({ t }) => t);
  return frames.length ? Math.max(...frames) : state.t + direction;
}

function formatPaneTitle(direction) {
  const t = getPaneFrame(direction);
  if (t < 0 || t > lastFrame) return "";
  const title = `Frame ${data.frame_numbers[t]}`;
  if (!direction || !isCellShown()) return title;
  const [count, gapLength] = [listLinkedCells(direction).length, Math.abs(t - state.t) - 1];
  const noun = direction < 0 ? "predecessor" : "successor";
  const relation = [`no ${noun}`, noun][count] ?? `${count} daughters`;
  return `${title} · ${relation}${gapLength ? ` · gap of ${gapLength}` : ""}`;
}

function drawPaneMarkers(direction, context, { t }, cssPixel) {
  for (const { track } of listLinkedCells(direction))
    if (isInFrame(track, t))
      drawMarker(context, getPosition(track, t), cssPixel, getThemeColor("warning"));
  for (const click of toolClicks)
    if (click.t === t) drawMarker(context, click, cssPixel, getThemeColor("accent"), 0.5);
}

// Returns the `createViewer` options of the pane with the canvas `id`.
export function createPaneOptions(id) {
  const direction = DIRECTIONS[id];
  return {
    getFrameIndex: () => clamp(getPaneFrame(direction), 0, lastFrame),
    onClick: (click) => handleClick(click, direction !== 0),
    onViewChange: (view) => Object.values(viewers).forEach((viewer) => viewer.setView(view)),
    drawAnnotations: (...parameters) => drawPaneMarkers(direction, ...parameters),
  };
}

// Adds the side viewers to `movieViewer`. `source` is that of `startApp`.
export function initPanes(movieViewer, source) {
  viewers.movie = movieViewer;
  for (const id of ["before", "after"])
    viewers[id] = createViewer($(`#${id}`), source, createPaneOptions(id));
  subscribe(() => {
    for (const [id, direction] of Object.entries(DIRECTIONS)) {
      const title = formatPaneTitle(direction);
      $(`#${id}-pane .pane-title`).textContent = title;
      $(`#${id}-pane`).classList.toggle("outside-movie", !title);
    }
  });
}
