// The entry module of the review page, whose data and frames come from the review server.

import { startApp } from "report/app.js";
import { data } from "report/model.js";
import { loadData, loadFrame, sendRequest } from "review/client.js";
import { initCommands } from "review/commands.js";
import { createPaneOptions, initPanes } from "review/panes.js";
import { initQueue } from "review/queue.js";
import { showError } from "review/status.js";

addEventListener("unhandledrejection", ({ reason }) => showError(reason));

const source = { loadData, loadFrame };
initPanes(await startApp(source, createPaneOptions("movie")), source);
initCommands();
initQueue(data.position);

// Other programs read the masks, which contain the edits only after this request.
// Firefox can drop a request from `pagehide`, and mobile browsers send no `beforeunload`.
for (const type of ["beforeunload", "pagehide"]) {
  addEventListener(type, () => data.has_pending_edits && sendRequest("save", {}));
}
