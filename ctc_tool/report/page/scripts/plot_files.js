// Saving of a plot (see plot_definitions.js) as SVG, PNG or CSV.

import { createSvgElement, getLineColor, PRINT_THEME, renderChart } from "report/chart.js";
import { downloadBlob, loadImage } from "report/dom.js";

const [WIDTH, CHART_HEIGHT, LINE_HEIGHT, MARGIN] = [640, 360, 20, 16]; // pixels
const PNG_SCALE = 3;

// Returns the SVG text of `plot` on white, below its title, summary and legend.
function renderSvg(title, plot) {
  const legendLines = plot.lines.filter((line) => line.name);
  const chartTop = (3 + legendLines.length) * LINE_HEIGHT;
  const height = chartTop + CHART_HEIGHT;
  const svg = createSvgElement("svg", {
    width: WIDTH,
    height,
    viewBox: `0 0 ${WIDTH} ${height}`,
    "font-family": "Arial, Helvetica, sans-serif",
    "font-size": PRINT_THEME.fontSize,
  });
  const createText = (row, text, attributes) =>
    createSvgElement("text", { x: MARGIN, y: (row + 1.2) * LINE_HEIGHT, ...attributes }, text);
  const { group } = renderChart(plot, WIDTH, CHART_HEIGHT, PRINT_THEME);
  group.setAttribute("transform", `translate(0 ${chartTop})`);
  svg.append(
    createSvgElement("rect", { width: WIDTH, height, fill: "#ffffff" }),
    createText(0, title, { "font-weight": "bold" }),
    createText(1, plot.summary),
    ...legendLines.map(({ name, color }, index) =>
      createText(2 + index, `— ${name}`, { fill: getLineColor(PRINT_THEME, color) }),
    ),
    group,
  );
  return new XMLSerializer().serializeToString(svg);
}

async function renderPng(title, plot) {
  const image = await loadImage(`data:image/svg+xml,${encodeURIComponent(renderSvg(title, plot))}`);
  const canvas = new OffscreenCanvas(PNG_SCALE * image.width, PNG_SCALE * image.height);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

// The byte order mark makes spreadsheets read "µm" correctly. Every column name starts with our own
// text, so none is evaluated as a formula.
function renderCsv({ columnNames, rows }) {
  const header = columnNames.map((name) => `"${name.replaceAll('"', '""')}"`);
  return `\ufeff${[header, ...rows].map((row) => `${row.join(",")}\r\n`).join("")}`;
}

// Downloads `plot` as `fileStem`.`format`, where `format` is "svg", "png" or "csv".
export async function savePlot(title, plot, fileStem, format) {
  const createBlob = {
    svg: () => new Blob([renderSvg(title, plot)], { type: "image/svg+xml" }),
    png: () => renderPng(title, plot),
    csv: () => new Blob([renderCsv(plot.table)], { type: "text/csv" }),
  }[format];
  downloadBlob(await createBlob(), `${fileStem}.${format}`);
}
