// The page's start-up, shared by all entry modules.

import { initCaption } from "report/caption.js";
import { $, createElement } from "report/dom.js";
import { addShortcuts } from "report/keyboard.js";
import { initLists } from "report/lists.js";
import { data, setModelData, trackByLabel } from "report/model.js";
import { initPlayer } from "report/player.js";
import { initPlots } from "report/plots.js";
import { seekToFrame, showTrack, subscribe, updateState } from "report/state.js";
import { initTree } from "report/tree.js";
import { createViewer } from "report/viewer.js";

function initCounts() {
  const createCount = ([name, count]) =>
    createElement(
      "div",
      {},
      createElement("dt", {}, name),
      createElement("dd", {}, count.toLocaleString("en")),
    );
  subscribe(({ hasNewData }) => {
    if (hasNewData) $("#counts").replaceChildren(...Object.entries(data.counts).map(createCount));
  });
}

// The stylesheet sizes the player to the height that remains below the header.
function observeHeaderHeight() {
  const updateOffset = () => $("main").style.setProperty("--main-top", `${$("main").offsetTop}px`);
  updateOffset();
  addEventListener("resize", updateOffset);
}

function initHelp() {
  const dialog = $("#help");
  const showHelp = () => dialog.showModal();
  $("#show-help").onclick = showHelp;
  // Only a click on the backdrop has the dialog itself as its target.
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  addShortcuts({ "?": showHelp });
}

// Applies a URL fragment such as "#track=12&frame=40". Both keys are optional.
function applyUrlFragment() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const track = trackByLabel.get(parseInt(parameters.get("track")));
  const t = data.frame_numbers.indexOf(parseInt(parameters.get("frame")));
  if (track) showTrack(track, t);
  else if (t >= 0) seekToFrame(t);
}

// Starts the page, and resolves to the viewer of the movie. `source` has two asynchronous methods:
//   loadData(): the output of `build_page_data`.
//   loadFrame(t): { image, contours }, a drawable image and the output of `encode_frame_contours`.
// `viewerOptions` are passed to `createViewer`.
export async function startApp(source, viewerOptions) {
  setModelData(await source.loadData());
  const viewer = createViewer($("#movie"), source, viewerOptions);
  initPlayer(viewer);
  initCaption();
  initTree();
  initLists();
  if ($("#plots")) initPlots();
  initCounts();
  initHelp();
  updateState({ hasNewData: true });
  observeHeaderHeight();
  applyUrlFragment();
  addEventListener("hashchange", applyUrlFragment);
  return viewer;
}
