// The caption below the movie: the selected track, its relatives, and the selected review item.

import { $, createElement } from "report/dom.js";
import { data, formatFrameRange, getCellTracks, getDetectionIndex } from "report/model.js";
import { isInFrame } from "report/model.js";
import { formatNumber } from "report/numbers.js";
import { showTrack, state, subscribe } from "report/state.js";

// By the `fate` of a track without children.
const FATE_TEXTS = {
  movie_end: "present at the end",
  left: "ends at the image border",
  lost: "ends inside the image",
};

// Returns the elements of `parts` with `separator` between them. A part can be an array.
const joinParts = (parts, separator) =>
  parts.flatMap((part, index) => (index ? [separator, part] : [part])).flat();

// Returns buttons that show each of `tracks` at its frame nearest to the current one.
function createTrackButtons(tracks) {
  function createButton(track) {
    function showRelative() {
      showTrack(track);
      // The caption's buttons are replaced, which would reset the keyboard focus.
      $("#movie").focus({ preventScroll: true });
    }
    const title = `Show track ${track.label}`;
    return createElement("button", { title, onclick: showRelative }, `${track.label}`);
  }
  return joinParts(tracks.map(createButton), ", ");
}

function describeRelatives(track) {
  const { parent, children } = track;
  const [firstTrack] = getCellTracks(track);
  const mother = firstTrack.parent;
  const parts = [];
  if (track !== firstTrack) {
    const gapText = formatFrameRange(parent.end + 1, track.begin - 1);
    parts.push(["same cell as ", ...createTrackButtons([parent]), `, missing in ${gapText}`]);
  }
  if (mother) {
    const sisters = mother.children.filter((child) => child !== firstTrack);
    const gapText = firstTrack.begin > mother.end + 1 ? " after a gap" : "";
    parts.push(["daughter of ", ...createTrackButtons([mother]), gapText]);
    parts.push([sisters.length > 1 ? "sisters " : "sister ", ...createTrackButtons(sisters)]);
  } else if (track === firstTrack) {
    parts.push(track.begin ? "appears without a mother" : "present at the start");
  }
  if (children.length > 1) parts.push(["divides into ", ...createTrackButtons(children)]);
  else if (children.length)
    parts.push(["continues as ", ...createTrackButtons(children), " after a gap"]);
  else parts.push(FATE_TEXTS[track.fate]);
  return joinParts(parts, " · ");
}

function describeDetection(track, t) {
  if (!isInFrame(track, t)) return "not in this frame";
  const index = getDetectionIndex(track, t);
  const { area, confidence, interpolated, z } = data.detections;
  return [
    interpolated[index]
      ? "interpolated mask"
      : `${formatNumber(area[index] * data.units.pixel_area)} ${data.units.area_unit}`,
    z && `z ${z[index]}`,
    confidence[index] !== null && `link confidence ${confidence[index].toFixed(2)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

export function initCaption() {
  subscribe((changes) => {
    const { track, reviewItem, t } = state;
    $("#selection").hidden = !track && !reviewItem;
    $("#selection-hint").hidden = !$("#selection").hidden;
    if (track) {
      $("#selection-title").textContent = `Track ${track.label}`;
      $("#selection-details").textContent =
        ` · ${formatFrameRange(track.begin, track.end)} · ${describeDetection(track, t)}`;
    } else if (reviewItem) {
      $("#selection-title").textContent = reviewItem.title;
      $("#selection-details").textContent = ` · ${reviewItem.detail}`;
    }
    // The buttons persist during playback, so that they can be clicked.
    if ("track" in changes)
      $("#selection-relatives").replaceChildren(...(track ? describeRelatives(track) : []));
  });
}
