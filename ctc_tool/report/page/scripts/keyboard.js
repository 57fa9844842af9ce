// The page-wide keyboard shortcuts.

const handlerByShortcut = new Map();

// Registers handlers by shortcut: a value of `KeyboardEvent.key`, with letters in lower case, and
// with the prefix "Ctrl+" (also for Command) or, on named keys, "Shift+". The last handler wins,
// and receives the event.
export function addShortcuts(handlers) {
  for (const [shortcut, handler] of Object.entries(handlers))
    handlerByShortcut.set(shortcut, handler);
}

function getShortcut({ key, ctrlKey, metaKey, shiftKey }) {
  const name = key.length === 1 ? key.toLowerCase() : `${shiftKey ? "Shift+" : ""}${key}`;
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${name}`;
}

// Returns whether the focused `element` needs `shortcut`. No element keeps the horizontal arrows.
function isHandledByElement(element, shortcut) {
  if (element.closest("dialog")) return true;
  if (element.matches("input[type=text]"))
    return !["ArrowLeft", "ArrowRight", "Escape"].includes(shortcut);
  return shortcut === " " && element.matches("button, select, input[type=checkbox]");
}

document.addEventListener("keydown", (event) => {
  const shortcut = getShortcut(event);
  const handler = handlerByShortcut.get(shortcut);
  if (!handler || event.altKey || event.defaultPrevented) return;
  if (isHandledByElement(event.target, shortcut)) return;
  event.preventDefault();
  handler(event);
});

// Returns -1 or 1 for an unmodified up or down arrow, and prevents its default action; else 0.
export function consumeVerticalArrow(event) {
  const direction = { ArrowUp: -1, ArrowDown: 1 }[getShortcut(event)] ?? 0;
  if (direction) event.preventDefault();
  return direction;
}
