// Line charts as self-contained SVG, for the page and for saved files.
//
// A chart has these fields:
//   xAxis, yAxis: { title, min, max, minStep }; `minStep` is the optional minimum tick spacing.
//   lines: [{ points, color, name, isThin, isDashed }]. `points` are [x, y], and a null y
//     interrupts the line. `color` indexes the theme's palette. Names appear in saved legends.
//   band: optional [x, lower y, upper y] rows.

import { computeTicks } from "report/numbers.js";

export const SCREEN_THEME = {
  text: "#97a4b7",
  grid: "#2b3545",
  palette: ["#5cb8ff", "#ffa94d", "#4fd6a0", "#f08bc4", "#f0e442", "#b7a2ff"],
  fontSize: 11,
};
export const PRINT_THEME = {
  text: "#000000",
  grid: "#dddddd",
  palette: ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8a000", "#6a4fc4"],
  fontSize: 14,
};

export const getLineColor = ({ palette }, index = 0) => palette[index % palette.length];

export function createSvgElement(tagName, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

// Returns a linear function that maps `min` to `start` and `max` to `end`.
const createScale = (min, max, start, end) => (value) =>
  start + ((end - start) * (value - min)) / (max - min || 1);

// Returns SVG path data. Each segment starts with a zero-length line, which shows a single point.
function formatPath(points, scaleX, scaleY) {
  const commands = points.map(([x, y], index) => {
    if (y === null) return "";
    const point = `${scaleX(x).toFixed(1)},${scaleY(y).toFixed(1)}`;
    return index && points[index - 1][1] !== null ? `L${point}` : `M${point}h0`;
  });
  return commands.join("");
}

// Returns an SVG group that draws `chart` in `width` × `height` pixels, and the geometry of its
// plot area: `scaleX`, its inverse `unscaleX`, `top` and `bottom`.
export function renderChart({ xAxis, yAxis, lines, band }, width, height, theme) {
  const { fontSize } = theme;
  const group = createSvgElement("g", { "font-size": fontSize, fill: theme.text });
  const appendElement = (...parameters) => group.appendChild(createSvgElement(...parameters));
  const appendText = (text, attributes) =>
    appendElement("text", { "text-anchor": "middle", ...attributes }, text);

  const [top, bottom] = [0.7 * fontSize, height - 3.3 * fontSize];
  const yTicks = computeTicks(yAxis.min, yAxis.max, (bottom - top) / fontSize / 1.4, yAxis.minStep);
  const labelLength = Math.max(...yTicks.map((value) => `${value}`.length), 1);
  const [left, right] = [(2.6 + 0.64 * labelLength) * fontSize, width - 1.6 * fontSize];
  const scaleX = createScale(xAxis.min, xAxis.max, left, right);
  const scaleY = createScale(yAxis.min, yAxis.max, bottom, top);

  for (const value of yTicks) {
    const y = scaleY(value);
    appendElement("line", { x1: left, x2: right, y1: y, y2: y, stroke: theme.grid });
    appendText(value, { x: left - 6, y: y + 0.35 * fontSize, "text-anchor": "end" });
  }
  const xIntervalCount = (right - left) / fontSize / 3.5;
  for (const value of computeTicks(xAxis.min, xAxis.max, xIntervalCount, xAxis.minStep)) {
    const x = scaleX(value);
    appendElement("line", { x1: x, x2: x, y1: bottom, y2: bottom + 4, stroke: theme.text });
    appendText(value, { x, y: bottom + 1.4 * fontSize });
  }
  const axisPath = `M${left},${top}V${bottom}H${right}`;
  appendElement("path", { d: axisPath, fill: "none", stroke: theme.text });
  appendText(xAxis.title, { x: (left + right) / 2, y: height - 0.6 * fontSize });
  appendText(yAxis.title, { transform: `translate(${1.4 * fontSize} ${height / 2.2}) rotate(-90)` });

  if (band) {
    const points = [...band, ...band.map(([x, , upper]) => [x, upper]).reverse()];
    const d = formatPath(points, scaleX, scaleY);
    appendElement("path", { d, fill: getLineColor(theme), opacity: 0.2 });
  }
  for (const { points, color, isThin, isDashed } of lines) {
    appendElement("path", {
      class: "line",
      d: formatPath(points, scaleX, scaleY),
      fill: "none",
      stroke: getLineColor(theme, color),
      "stroke-width": isThin ? 1 : 2,
      "stroke-opacity": isThin ? 0.7 : 1,
      "stroke-dasharray": isDashed ? "3 4" : "none",
      "stroke-linecap": "round",
      "stroke-linejoin": "round",
    });
  }
  return { group, scaleX, unscaleX: createScale(left, right, xAxis.min, xAxis.max), top, bottom };
}
