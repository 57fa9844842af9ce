// The state that the panels share, and the actions that change it.

import { getCellTracks, getPosition, isInFrame, lastFrame } from "report/model.js";
import { setModelData, trackByLabel } from "report/model.js";
import { clamp } from "report/numbers.js";

export const state = {
  t: 0,
  isPlaying: false,
  // The selected track, or null.
  track: null,
  // The selected item of a review list (see review_items.py), or null.
  reviewItem: null,
  layers: { contours: true, trails: true, labels: false, errors: true },
};

const listeners = [];

// Registers `listener(changes)`. Besides keys of `state`, `changes` can have two event keys:
// `focusPoints`, image points that viewers should zoom to, and `hasNewData`.
export const subscribe = (listener) => listeners.push(listener);

// Merges `changes` into `state` and notifies the listeners. The selection follows a cell across
// its gaps.
export function updateState(changes) {
  const { focusPoints, hasNewData, ...values } = changes;
  Object.assign(state, values);
  state.t = clamp(state.t, 0, lastFrame);
  if (state.track && !isInFrame(state.track, state.t)) {
    const track = getCellTracks(state.track).find((track) => isInFrame(track, state.t));
    if (track) [state.track, changes] = [track, { ...changes, track }];
  }
  for (const listener of listeners) listener(changes);
}

// Replaces the page's data. The frame and the zoom are kept, and so is the selected track if its
// label still exists.
export function setData(pageData) {
  setModelData(pageData);
  const track = trackByLabel.get(state.track?.label) ?? null;
  updateState({ track, reviewItem: null, hasNewData: true });
}

export const seekToFrame = (t) => updateState({ t, isPlaying: false });

// Seeks by `direction` (-1 or 1). At an end of the selected link, it seeks to the other end.
export function stepFrame(direction) {
  const { reviewItem: target, t } = state;
  const [from, to] = direction < 0 ? [target, target?.source] : [target?.source, target];
  seekToFrame(to && from?.t === t ? to.t : t + direction);
}

// Selects `track` without changing the frame or the view. A nullish `track` clears the selection.
export const selectTrack = (track) => updateState({ track: track ?? null, reviewItem: null });

// Selects `track`, pauses at its frame nearest to `t`, and zooms to its cell.
export function showTrack(track, t = state.t) {
  t = clamp(t, track.begin, track.end);
  const focusPoints = [getPosition(track, t)];
  updateState({ track, t, focusPoints, reviewItem: null, isPlaying: false });
}

// Selects `reviewItem`, pauses at its frame, and zooms to it, including a link's source.
export function showReviewItem(reviewItem) {
  const track = trackByLabel.get(reviewItem.label) ?? null;
  const focusPoints = reviewItem.source ? [reviewItem, reviewItem.source] : [reviewItem];
  updateState({ track, t: reviewItem.t, focusPoints, reviewItem, isPlaying: false });
}

export const isDimmed = (track) => state.track && state.track.root !== track.root;
