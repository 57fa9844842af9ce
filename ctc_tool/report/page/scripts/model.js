// The page's data (see page_data.py), indexed for look-up. `t` is always a frame index from 0.

// These bindings are reassigned by `setModelData`; do not cache them or the tracks in them.
export let data;
export let lastFrame;
export let trackByLabel;
export let tracksByFrame;
export let errorsByFrame;

// Replaces the data. Each track's `parent` becomes a track or undefined, and it gains `children`.
export function setModelData(pageData) {
  data = pageData;
  lastFrame = data.frame_numbers.length - 1;
  trackByLabel = new Map(data.tracks.map((track) => [track.label, track]));
  tracksByFrame = data.frame_numbers.map(() => []);
  for (const track of data.tracks) track.children = [];
  for (const track of data.tracks) {
    track.parent = trackByLabel.get(track.parent);
    track.parent?.children.push(track);
    for (let t = track.begin; t <= track.end; t++) tracksByFrame[t].push(track);
  }
  const errors = data.review_lists.find(({ name }) => name === "errors")?.items ?? [];
  errorsByFrame = Map.groupBy(errors, (error) => error.t);
}

// Returns the index into the columns of `data.detections`, where a track's rows are contiguous.
export const getDetectionIndex = (track, t) => track.first_detection + t - track.begin;
export const isInFrame = (track, t) => track.begin <= t && t <= track.end;

// Returns the centroid { x, y } of `track` in frame `t`, in image pixels.
export function getPosition(track, t) {
  const index = getDetectionIndex(track, t);
  return { x: data.detections.x[index], y: data.detections.y[index] };
}

// Returns the tracks of the same cell as `track`, which are joined by gaps, in temporal order.
export function getCellTracks(track) {
  while (track.parent?.children.length === 1) track = track.parent;
  const cellTracks = [track];
  while (track.children.length === 1) cellTracks.push((track = track.children[0]));
  return cellTracks;
}

// Returns the value on the time axis of frame `t`: a time if calibrated, else a frame number.
export const getAxisTime = (t) => data.time_axis.origin + t * data.time_axis.step;
export const getFrameAtAxisTime = (time) => (time - data.time_axis.origin) / data.time_axis.step;

// Formats frames `begin` to `end` inclusive, with the source's frame numbers.
export function formatFrameRange(begin, end) {
  const [first, last] = [data.frame_numbers[begin], data.frame_numbers[end]];
  return begin === end ? `frame ${first}` : `frames ${first}–${last}`;
}
