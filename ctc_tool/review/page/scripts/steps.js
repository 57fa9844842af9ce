// Sending of decisions to the server, and display of their effect.

import { $ } from "report/dom.js";
import { getListView, showItem } from "report/lists.js";
import { data, formatFrameRange, trackByLabel } from "report/model.js";
import { setData, showReviewItem, state, updateState } from "report/state.js";
import { loadData, mergeUpdate, sendRequest } from "review/client.js";
import { showNextItem } from "review/queue.js";
import { getLocation, getSelectedCell } from "review/selection.js";
import { showError, showStatus } from "review/status.js";

// The last step, if it was refused for contradicting an earlier edit.
let contradictingStep = null;

// Runs `task`, unless another is running: a decision on what is not yet shown is not intended.
async function runExclusively(task) {
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  try {
    await task();
  } catch (error) {
    if (error.status === 409) {
      await loadData().then(setData, showError);
      error.message += " The page now shows its current state; repeat the step.";
    }
    showError(error);
  } finally {
    document.body.ariaBusy = "false";
  }
}

// Returns the location of the selected item, which stays the subject while other frames are shown.
export function getSelectedLocation() {
  const [item, cell] = [state.reviewItem, getSelectedCell()];
  return item ? { t: item.t, label: item.label } : cell && getLocation(cell);
}

function showSelection(action, { selection }) {
  if (!selection) return updateState({ track: null });
  if (action !== "undo")
    return updateState({ reviewItem: selection, track: trackByLabel.get(selection.label) });
  const index = getListView().items.findIndex(({ node }) => node === selection.node);
  if (index >= 0) showItem(index);
  else showReviewItem(selection);
}

// Sends a `Step` (see messages.py), and shows `description` after it has been stored.
export function sendStep(description, fields) {
  const step = { revision: data.revision, selection: getSelectedLocation(), ...fields };
  return runExclusively(async () => {
    contradictingStep = null;
    const update = await sendRequest("step", step).catch((error) => {
      if (error.can_override) contradictingStep = { description, step };
      throw error;
    });
    setData(mergeUpdate(data, update));
    showSelection(step.action, update);
    const frames = step.action === "undo" ? [] : update.replaced_frames;
    const range = frames.length ? ` in ${formatFrameRange(frames[0], frames.at(-1))}` : "";
    const isAtEnd = step.action === "accept" && !showNextItem();
    showStatus(`${description}${range}.${isAtEnd ? " This is the end of the list." : ""}`);
  });
}

export function overrideContradiction() {
  if ($("[data-command=override]").hidden) return;
  const { description, step } = contradictingStep;
  sendStep(description, { ...step, options: { ...step.options, override: true } });
}

export const saveResult = () =>
  runExclusively(async () => {
    showStatus("Writing the masks and tracks…");
    await sendRequest("save", {});
    data.has_pending_edits = false;
    updateState({});
    showStatus("The masks and tracks contain all edits.");
  });
