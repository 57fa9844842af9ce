// The edit commands: their buttons and keys, and the meaning of a click on a frame.

import { $, $$ } from "report/dom.js";
import { addShortcuts } from "report/keyboard.js";
import { data, isInFrame } from "report/model.js";
import { selectTrack, state, subscribe, updateState } from "report/state.js";
import { showNextItem } from "review/queue.js";
import { getLinkedCells, getLocation, getSelectedCell } from "review/selection.js";
import { showStatus } from "review/status.js";
import { getSelectedLocation, overrideContradiction, saveResult, sendStep } from "review/steps.js";

const HINT = "If the marked cells are right, press A. Otherwise, click the right cell before or after.";
// The commands that wait for clicks, by action.
const TOOLS = {
  merge: { clickCount: 2, prompt: "Click two cells of one frame.", description: "Merged" },
  split: { clickCount: 2, prompt: "Click the two centres inside one mask.", description: "Split" },
  add: { clickCount: 1, prompt: "Click the centre of the missing cell.", description: "Added" },
};

let activeTool = null;
// The clicks that the active tool has received, as { t, x, y, track }.
export let toolClicks = [];

function setTool(name) {
  [activeTool, toolClicks] = [name, []];
  showStatus(name ? `${TOOLS[name].prompt} Esc cancels.` : HINT);
  updateState({ isPlaying: false });
}

function addToolClick(click) {
  const [action, { clickCount, description }] = [activeTool, TOOLS[activeTool]];
  if (action !== "add" && !click.track) return;
  toolClicks = [...toolClicks.filter(({ t }) => t === click.t), click];
  if (toolClicks.length < clickCount) return updateState({});
  const locations = toolClicks.map(({ t, y, x, track }) => ({
    t,
    label: action === "add" ? null : track.label,
    position: [y, x],
  }));
  setTool(null);
  sendStep(description, { action, locations });
}

// Handles a click on the middle frame, or on the frame before or after it (`isAdjacent`).
export function handleClick(click, isAdjacent) {
  const [{ t, track, event }, selectedCell] = [click, getSelectedCell()];
  if (activeTool) return addToolClick(click);
  if (!isAdjacent) return track && track !== state.track && selectTrack(track);
  if (!track) return;
  if (!selectedCell || selectedCell.t === t || state.isPlaying)
    return updateState({ t, track, reviewItem: null, isPlaying: false });
  const locations = [{ track, t }, selectedCell].sort((a, b) => a.t - b.t).map(getLocation);
  if (event.shiftKey) sendStep("Unlinked", { action: "unlink", locations });
  else sendStep("Linked", { action: "link", locations });
}

const showRefusal = (text) => showStatus(text, { isError: true });

// Returns a command that calls `run` with the selected cell, if the middle frame shows it.
const requireCell = (run) => () =>
  state.track && isInFrame(state.track, state.t)
    ? run(getSelectedCell())
    : showRefusal("Select a cell in the middle frame first.");

const createCellCommand = (description, action, options = {}) =>
  requireCell((cell) => sendStep(description, { action, locations: [getLocation(cell)], options }));

function interpolateGap(cell) {
  const links = [
    ...getLinkedCells(cell, -1).map((source) => [source, cell]),
    ...getLinkedCells(cell, 1).map((target) => [cell, target]),
  ];
  const locations = links.find(([source, target]) => target.t > source.t + 1)?.map(getLocation);
  if (!locations) return showRefusal("The selected cell has no gap before or after this frame.");
  sendStep("Interpolated", { action: "link", locations, options: { interpolate: true } });
}

const skipItem = () => showNextItem() || showStatus("This is the end of the list.");

const COMMANDS = {
  accept: () => (getSelectedLocation() ? sendStep("Accepted", { action: "accept" }) : skipItem()),
  skip: skipItem,
  delete: createCellCommand("Deleted", "delete"),
  deleteTrack: createCellCommand("Deleted", "delete", { extent: "track" }),
  start: createCellCommand("The track starts here", "start"),
  end: createCellCommand("The track ends here", "end"),
  interpolate: requireCell(interpolateGap),
  undo: () => sendStep("Undone", { action: "undo" }),
  save: saveResult,
  override: overrideContradiction,
};

function runCommand(name) {
  if (name in TOOLS) return setTool(name === activeTool ? null : name);
  if (activeTool) setTool(null);
  COMMANDS[name]();
}

const getButton = (name) => $(`[data-command=${name}]`);

export function initCommands() {
  // A held key must not decide on items that nobody has seen.
  const createHandler = (name) => (event) => event.repeat || runCommand(name);
  for (const button of $$("[data-command]")) {
    button.onclick = createHandler(button.dataset.command);
    addShortcuts({ [button.querySelector("kbd").textContent.toLowerCase()]: button.onclick });
  }
  addShortcuts({
    Delete: createHandler("delete"),
    "Ctrl+z": createHandler("undo"),
    "Ctrl+s": createHandler("save"),
    Escape: () => (activeTool ? setTool(null) : selectTrack(null)),
  });
  subscribe(() => {
    for (const name in TOOLS) getButton(name).ariaPressed = String(name === activeTool);
    getButton("undo").disabled = !data.can_undo;
    getButton("save").disabled = !data.has_pending_edits;
  });
  setTool(null);
}
