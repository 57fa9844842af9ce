// The movie's controls: playback, stepping, layers and zoom.

import { $, $$ } from "report/dom.js";
import { addShortcuts } from "report/keyboard.js";
import { data, lastFrame } from "report/model.js";
import { seekToFrame, selectTrack, state, stepFrame } from "report/state.js";
import { subscribe, updateState } from "report/state.js";

const ZOOM_STEP = 1.5;
const PAN_STEP = 60; // CSS pixels

function formatFrameTime(t) {
  const frameText = `Frame ${data.frame_numbers[t]} / ${data.frame_numbers[lastFrame]}`;
  return data.frame_times ? `${frameText} · ${data.frame_times[t]}` : frameText;
}

function initPlayback() {
  let playbackTimer;
  const togglePlayback = () => updateState({ isPlaying: !state.isPlaying });
  const advanceFrame = () => updateState({ t: (state.t + 1) % (lastFrame + 1) });

  $("#play").onclick = togglePlayback;
  $("#frame-rate").onchange = () => updateState({ isPlaying: state.isPlaying });
  $("#previous-frame").onclick = () => stepFrame(-1);
  $("#next-frame").onclick = () => stepFrame(1);
  $("#scrub").max = lastFrame;
  $("#scrub").oninput = (event) => seekToFrame(event.target.valueAsNumber);
  // The stylesheet reserves the width of this text, so that the slider does not move.
  $("#frame-time").dataset.longestText = formatFrameTime(lastFrame);
  addShortcuts({
    " ": togglePlayback,
    p: togglePlayback,
    ArrowLeft: () => stepFrame(-1),
    ArrowRight: () => stepFrame(1),
    ",": () => seekToFrame(state.t - 1),
    ".": () => seekToFrame(state.t + 1),
    Home: () => seekToFrame(state.track?.begin ?? 0),
    End: () => seekToFrame(state.track?.end ?? lastFrame),
    Escape: () => selectTrack(null),
  });

  subscribe((changes) => {
    if ("isPlaying" in changes) {
      clearInterval(playbackTimer);
      if (state.isPlaying) playbackTimer = setInterval(advanceFrame, 1000 / $("#frame-rate").value);
      $("#play").textContent = state.isPlaying ? "Pause" : "Play";
    }
    $("#scrub").value = state.t;
    $("#scrub").ariaValueText = $("#frame-time").textContent = formatFrameTime(state.t);
  });
}

function initViewControls({ zoomView, panView, resetView }) {
  const zoomIn = () => zoomView(ZOOM_STEP);
  const zoomOut = () => zoomView(1 / ZOOM_STEP);
  $("#zoom-in").onclick = zoomIn;
  $("#zoom-out").onclick = zoomOut;
  $("#reset-view").onclick = resetView;
  addShortcuts({
    "+": zoomIn,
    "=": zoomIn,
    "-": zoomOut,
    0: resetView,
    "Shift+ArrowLeft": () => panView({ x: PAN_STEP, y: 0 }),
    "Shift+ArrowRight": () => panView({ x: -PAN_STEP, y: 0 }),
    "Shift+ArrowUp": () => panView({ x: 0, y: PAN_STEP }),
    "Shift+ArrowDown": () => panView({ x: 0, y: -PAN_STEP }),
  });

  $("#fullscreen").hidden = !document.fullscreenEnabled;
  $("#fullscreen").onclick = () =>
    document.fullscreenElement ? document.exitFullscreen() : $("#player").requestFullscreen();
  for (const checkbox of $$("[data-layer]")) {
    checkbox.onchange = () =>
      updateState({ layers: { ...state.layers, [checkbox.dataset.layer]: checkbox.checked } });
  }
}

// `viewer` is the output of `createViewer` that the zoom and pan controls act on.
export function initPlayer(viewer) {
  initPlayback();
  initViewControls(viewer);
}
