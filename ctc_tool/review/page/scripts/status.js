// The status line below the edit controls.

import { $ } from "report/dom.js";

export function showStatus(text, { isError = false, canOverride = false } = {}) {
  $("#status-text").textContent = text;
  $("#status").classList.toggle("error", isError);
  $("[data-command=override]").hidden = !canOverride;
}

export const showError = (error) =>
  showStatus(error.message, { isError: true, canOverride: error.can_override });
