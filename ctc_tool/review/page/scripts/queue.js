// Movement through the review queue, and the position that the server stores for the next review.

import { getListView, showItem } from "report/lists.js";
import { state, subscribe } from "report/state.js";
import { compareItems, sendRequest } from "review/client.js";
import { showError } from "review/status.js";

// Shows the first item from the list's cursor on that is not the selected one. When an item leaves
// the queue, its successor moves to the cursor. Returns whether there is such an item.
export function showNextItem() {
  const { items, cursorIndex } = getListView();
  const index = Math.max(0, cursorIndex);
  const isSelected = items[index]?.node === state.reviewItem?.node;
  showItem(isSelected ? index + 1 : index);
  return (isSelected ? index + 1 : index) < items.length;
}

// Shows the item at the stored `position`, or else the one that followed it, or else the first.
export function initQueue(position) {
  const { items } = getListView();
  const isAtPosition = (item) => ["t", "y", "x"].every((key) => item[key] === position[key]);
  const isAfterPosition = (item) => compareItems(item, position) > 0;
  const item = position && (items.find(isAtPosition) ?? items.find(isAfterPosition));
  showItem(Math.max(0, items.indexOf(item)));

  subscribe(({ reviewItem }) => {
    const { items, cursorIndex } = getListView();
    if (!reviewItem || reviewItem !== items[cursorIndex]) return;
    const { probability, t, y, x } = reviewItem;
    sendRequest("position", { probability, t, y, x }).catch(showError);
  });
}
