// The selected cell and its linked cells. A cell is { track, t }.

import { isInFrame } from "report/model.js";
import { clamp } from "report/numbers.js";
import { state } from "report/state.js";

// Returns the cell of the selected track that is nearest to the current frame, or null.
export function getSelectedCell() {
  const { track, t } = state;
  return track && { track, t: clamp(t, track.begin, track.end) };
}

// Returns the predecessor (`direction` -1) or the successors (1) of a cell.
export function getLinkedCells({ track, t }, direction) {
  if (isInFrame(track, t + direction)) return [{ track, t: t + direction }];
  if (direction > 0) return track.children.map((child) => ({ track: child, t: child.begin }));
  return track.parent ? [{ track: track.parent, t: track.parent.end }] : [];
}

// Returns the `Location` (see messages.py) of a cell.
export const getLocation = ({ track, t }) => ({ t, label: track.label });
