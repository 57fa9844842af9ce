// Mouse, wheel and touch gestures on a viewer. They never prevent the page from scrolling: if it
// can scroll, only Ctrl + wheel and two fingers move the view.

const MAX_CLICK_DISTANCE = 5; // CSS pixels
const WHEEL_DELTA_PER_LOG_ZOOM = 400;
// A trackpad pinch is a wheel event with `ctrlKey` and small deltas; a mouse wheel has about 100.
const PINCH_GAIN = 4;
const MAX_WHEEL_DELTA = 120;

const canPageScroll = () =>
  !document.fullscreenElement && document.documentElement.scrollHeight > innerHeight + 1;

// Points and offsets are { x, y } in CSS pixels, relative to the centre of `element`.
// Calls `onPan(offset)`, `onZoom(factor, fixedPoint)` and `onClick(point, event)`.
export function addGestureListeners(element, { onPan, onZoom, onClick }) {
  const pointById = new Map();
  let dragDistance = 0;

  function getPoint({ clientX, clientY }) {
    const { left, top, width, height } = element.getBoundingClientRect();
    return { x: clientX - left - width / 2, y: clientY - top - height / 2 };
  }

  // Returns the midpoint and the distance of the first two pointers, or of the only one.
  function measurePointers() {
    const [first, second = first] = pointById.values();
    const distance = Math.hypot(first.x - second.x, first.y - second.y);
    return { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2, distance };
  }

  element.onpointerdown = (event) => {
    if (event.button) return;
    element.setPointerCapture(event.pointerId);
    pointById.set(event.pointerId, getPoint(event));
    dragDistance = pointById.size > 1 ? Infinity : 0;
  };
  element.onpointermove = (event) => {
    if (!pointById.has(event.pointerId)) return;
    const previous = measurePointers();
    pointById.set(event.pointerId, getPoint(event));
    const current = measurePointers();
    const offset = { x: current.x - previous.x, y: current.y - previous.y };
    dragDistance += Math.hypot(offset.x, offset.y);
    if (event.pointerType === "touch" && pointById.size === 1 && canPageScroll()) return;
    onPan(offset);
    if (previous.distance && current.distance)
      onZoom(current.distance / previous.distance, current);
  };
  element.onpointercancel = (event) => pointById.delete(event.pointerId);
  element.onpointerup = (event) => {
    if (pointById.delete(event.pointerId) && dragDistance < MAX_CLICK_DISTANCE)
      onClick(getPoint(event), event);
  };

  function preventTouchScrolling(event) {
    if (event.cancelable && (event.targetTouches.length > 1 || !canPageScroll()))
      event.preventDefault();
  }
  function zoomByWheel(event) {
    if (!event.ctrlKey && !event.metaKey && canPageScroll()) return;
    event.preventDefault();
    const gain = event.ctrlKey ? PINCH_GAIN : 1;
    const delta = Math.sign(event.deltaY) * Math.min(gain * Math.abs(event.deltaY), MAX_WHEEL_DELTA);
    onZoom(Math.exp(-delta / WHEEL_DELTA_PER_LOG_ZOOM), getPoint(event));
  }
  element.addEventListener("touchmove", preventTouchScrolling, { passive: false });
  element.addEventListener("wheel", zoomByWheel, { passive: false });
}
