// The review lists and their tabs. review_items.py defines the fields of a list and of an item.

import { $, $$, createElement } from "report/dom.js";
import { addShortcuts, consumeVerticalArrow } from "report/keyboard.js";
import { data } from "report/model.js";
import { showReviewItem, state, subscribe } from "report/state.js";

// A list can have tens of thousands of items, so its elements are appended during scrolling.
const PAGE_ITEM_COUNT = 200;

let currentTabName;
// The items of the current list that pass the filter.
let items = [];
// The index of the last selected item, from which the keys continue; -1 if there is none.
let cursorIndex = -1;
// The { filter, scrollTop, cursorIndex } of each list that was shown, by name.
const savedViews = new Map();

const getCurrentList = () => data.review_lists.find(({ name }) => name === currentTabName);
const getItemButton = (index) => $("#review-items").children[index]?.firstChild;

function createItemElement(item, index) {
  const button = createElement(
    "button",
    { tabIndex: -1, onclick: () => showItem(index) },
    createElement("span", {}, item.title),
    createElement("b", {}, item.value),
    createElement("small", {}, item.detail),
  );
  return createElement("li", {}, button);
}

// Appends elements until there are `count`, or one for each item.
function appendItemElements(count) {
  const start = $("#review-items").children.length;
  const newItems = items.slice(start, count);
  for (const [offset, item] of newItems.entries())
    $("#review-items").append(createItemElement(item, start + offset));
}

// Highlights the selected item, and makes the item at the cursor the list's only tab stop.
function updateCursor() {
  for (const button of $$("#review-items [tabindex='0']"))
    Object.assign(button, { tabIndex: -1, ariaCurrent: null });
  const index = Math.max(0, cursorIndex);
  const ariaCurrent = items[index] === state.reviewItem ? "true" : null;
  Object.assign(getItemButton(index) ?? {}, { tabIndex: 0, ariaCurrent });
}

// Selects the item at `index` of the current list, if it exists. Only the list is scrolled.
export function showItem(index) {
  if (!items[index]) return;
  cursorIndex = index;
  appendItemElements(index + 1);
  const [list, button] = [$("#review-items"), getItemButton(index)];
  const [listBox, box] = [list.getBoundingClientRect(), button.getBoundingClientRect()];
  list.scrollTop += Math.min(0, box.top - listBox.top) || Math.max(0, box.bottom - listBox.bottom);
  if (list.contains(document.activeElement)) button.focus({ preventScroll: true });
  showReviewItem(items[index]);
}

// Returns the items that pass the filter, and the index of the last selected one, or -1.
export const getListView = () => ({ items, cursorIndex });

// Selects the previous (-1) or next (1) item of the current list.
export const showAdjacentItem = (direction) => showItem(cursorIndex + direction);

function populateList({ filter = "", scrollTop = 0, cursorIndex: index = -1, elementCount = 0 }) {
  const list = getCurrentList();
  const groups = Map.groupBy(list.is_filterable ? list.items : [], (item) => item.title);
  const createOption = (title, { length }, value) =>
    new Option(`${title} (${length.toLocaleString("en")})`, value, false, value === filter);
  $("#review-filter").hidden = !groups.size;
  $("#review-filter").replaceChildren(
    createOption("All kinds", list.items, ""),
    ...[...groups].map(([title, group]) => createOption(title, group, title)),
  );
  $("#review-description").textContent = list.description;
  items = groups.get(filter) ?? list.items;
  cursorIndex = Math.min(index, items.length - 1);
  $("#review-items").replaceChildren();
  appendItemElements(Math.max(PAGE_ITEM_COUNT, elementCount, cursorIndex + 1));
  $("#review-items").scrollTop = scrollTop;
  updateCursor();
}

// Shows the review list or the static panel `name`. A list keeps its filter and scroll position.
export function showTab(name) {
  if (getCurrentList()) {
    const { scrollTop, childElementCount: elementCount } = $("#review-items");
    const filter = $("#review-filter").value;
    savedViews.set(currentTabName, { filter, scrollTop, cursorIndex, elementCount });
  }
  currentTabName = name;
  for (const button of $$("[data-tab]")) button.ariaPressed = String(button.dataset.tab === name);
  for (const panel of $$("[data-panel]")) panel.hidden = panel.dataset.panel !== name;
  $("#review-panel").hidden = !getCurrentList();
  if (getCurrentList()) populateList(savedViews.get(name) ?? {});
  else items = [];
}

export function initLists() {
  const createTabButton = ({ name, title }) => {
    const button = createElement("button", {}, title);
    button.dataset.tab = name;
    return button;
  };
  $("#tabs").prepend(...data.review_lists.map(createTabButton));
  for (const button of $$("[data-tab]")) button.onclick = () => showTab(button.dataset.tab);

  const list = $("#review-items");
  $("#review-filter").onchange = (event) => populateList({ filter: event.target.value });
  list.onscroll = () => {
    if (list.scrollTop + 3 * list.clientHeight > list.scrollHeight)
      appendItemElements(list.children.length + PAGE_ITEM_COUNT);
  };
  list.onkeydown = (event) => {
    const direction = consumeVerticalArrow(event);
    if (direction) showAdjacentItem(direction);
  };
  addShortcuts({ n: () => showAdjacentItem(1), b: () => showAdjacentItem(-1) });

  subscribe((changes) => {
    if (changes.hasNewData) {
      const defaultList = data.review_lists.find((list) => list.items.length);
      showTab(currentTabName ?? (defaultList ?? data.review_lists[0]).name);
    } else if ("reviewItem" in changes) {
      updateCursor();
    }
  });
}
