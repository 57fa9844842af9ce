// The requests to the review server, and the merging of its updates (see page_updates.py).

import { loadImage } from "report/dom.js";
import { trackByLabel } from "report/model.js";

const MAX_CACHED_IMAGES = 16;
const QUEUE_DESCRIPTION = "The likeliest errors first, each with its probability.";

// The URL's query holds the token.
const getUrl = (path) => `${path}${location.search}`;

// Resolves to the JSON response; a `body` makes it a POST. An error has the response's fields, and
// its `status`.
export async function sendRequest(path, body) {
  const options = body && { method: "POST", body: JSON.stringify(body), keepalive: true };
  const response = await fetch(getUrl(path), options).catch(() => {
    throw new Error("The server does not respond. Start the command again, and open its new URL.");
  });
  const fields = await response.json();
  if (!response.ok) throw Object.assign(new Error(), fields, { status: response.status });
  return fields;
}

// The three viewers show the same frames in turn.
const imageByFrame = new Map();

export async function loadFrame(t) {
  const [image, contours] = await Promise.all([
    imageByFrame.get(t) ?? loadImage(getUrl(`images/${t}`)),
    sendRequest(`contours/${t}`),
  ]);
  imageByFrame.delete(t);
  imageByFrame.set(t, image);
  if (imageByFrame.size > MAX_CACHED_IMAGES) imageByFrame.delete(imageByFrame.keys().next().value);
  return { image, contours };
}

let itemByNode = new Map();

// The order of the queue: by descending probability, then by frame and position.
export const compareItems = (a, b) =>
  b.probability - a.probability || a.t - b.t || a.y - b.y || a.x - b.x;

export async function loadData() {
  const pageData = await sendRequest("data");
  itemByNode = new Map();
  return { ...pageData, review_lists: updateQueue(pageData.items) };
}

// Returns `pageData` with `update`. The rows of changed tracks are appended to `detections`.
export function mergeUpdate(pageData, update) {
  const { detections } = pageData;
  for (const track of update.tracks) {
    if (track.first_detection === null)
      track.first_detection = trackByLabel.get(track.label).first_detection;
    else track.first_detection += detections.x.length;
  }
  const appendRows = ([name, column]) => [name, column.concat(update.detections[name])];
  return {
    ...pageData,
    ...update,
    detections: Object.fromEntries(Object.entries(detections).map(appendRows)),
    review_lists: updateQueue(update.items),
  };
}

// Applies the changed items, and returns the page's review lists.
function updateQueue(changedItems) {
  for (const [node, item] of Object.entries(changedItems)) {
    if (item) itemByNode.set(node, item);
    else itemByNode.delete(node);
  }
  const items = [...itemByNode.values()].sort(compareItems);
  const description = items.length ? QUEUE_DESCRIPTION : "Nothing is left to review.";
  return [{ name: "queue", title: "Review queue", description, is_filterable: true, items }];
}
