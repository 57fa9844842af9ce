// Utilities for elements, canvases and downloads.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];
export const getThemeColor = (name) =>
  getComputedStyle(document.body).getPropertyValue(`--${name}`);

// Returns a new HTML element with `properties`. String children are inserted as text.
export function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

// Returns a function that schedules `draw(context, width, height)`, at most once per animation
// frame. Coordinates are CSS pixels. Resizing `canvas` also schedules a redraw.
export function createRedrawScheduler(canvas, draw) {
  let isScheduled = false;
  function redrawCanvas() {
    isScheduled = false;
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px system-ui, sans-serif";
    context.lineJoin = context.lineCap = "round";
    draw(context, width, height);
  }
  function scheduleRedraw() {
    if (!isScheduled) requestAnimationFrame(redrawCanvas);
    isScheduled = true;
  }
  new ResizeObserver(scheduleRedraw).observe(canvas);
  return scheduleRedraw;
}

// Resolves to the image at `url`, once it can be drawn.
export function loadImage(url) {
  return new Promise((resolve, reject) => {
    const image = new Image();
    image.onload = () => resolve(image);
    image.onerror = () => reject(new Error(`Cannot load the image ${url.slice(0, 80)}`));
    image.src = url;
  });
}

export function downloadBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
