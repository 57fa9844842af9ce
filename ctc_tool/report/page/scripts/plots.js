// The plot panels: rendering, the frame cursor, seeking and the save buttons.

import { createSvgElement, getLineColor, renderChart, SCREEN_THEME } from "report/chart.js";
import { $, createElement } from "report/dom.js";
import { data, getAxisTime, getFrameAtAxisTime } from "report/model.js";
import { defineCyclePlot, defineGrowthPlot } from "report/plot_definitions.js";
import { defineIntensityPlot, defineSpeedPlot } from "report/plot_definitions.js";
import { savePlot } from "report/plot_files.js";
import { seekToFrame, state, subscribe } from "report/state.js";

const MIN_DRAG_DISTANCE = 6; // CSS pixels; a touch that scrolls the page must not seek

// Calls `seek(event)` on a click and during a horizontal drag.
function addSeekListeners(svg, seek) {
  let startX = null;
  svg.onpointerdown = (event) => {
    if (event.button) return;
    startX = event.clientX;
    svg.setPointerCapture(event.pointerId);
  };
  svg.onpointermove = (event) => {
    if (startX === null || Math.abs(event.clientX - startX) < MIN_DRAG_DISTANCE) return;
    startX = Infinity;
    seek(event);
  };
  svg.onpointercancel = () => (startX = null);
  svg.onpointerup = (event) => {
    if (startX !== null) seek(event);
    startX = null;
  };
}

// Shows the output of `definePlot()` in the panel with the ID `name`. It is evaluated for new data
// and when `changes` has one of `stateKeys`. Returns a function that evaluates it again.
function initPlotPanel(name, definePlot, stateKeys = []) {
  const [svg, title, summary, saveButtons] = ["svg", "h2", ".plot-summary", ".plot-formats"].map(
    (selector) => $(`#${name} ${selector}`),
  );
  let plot, geometry, cursor;

  function drawPlot() {
    if (!plot) return;
    [geometry, cursor] = [null, null];
    if (plot.placeholder) {
      const attributes = { class: "placeholder", x: "50%", y: "45%" };
      svg.replaceChildren(createSvgElement("text", attributes, plot.placeholder));
    } else {
      const { width, height } = svg.getBoundingClientRect();
      geometry = renderChart(plot, width, height, SCREEN_THEME);
      svg.replaceChildren(geometry.group);
    }
    if (plot.formatValue) {
      cursor = svg.appendChild(createSvgElement("g", { class: "cursor" }));
      cursor.append(
        createSvgElement("line", { y1: geometry.top, y2: geometry.bottom }),
        createSvgElement("text", { y: geometry.top + 6 }),
      );
    }
    svg.classList.toggle("seekable", cursor !== null);
    updateCursor();
  }

  function updateCursor() {
    if (!cursor) return;
    const [time, { min, max }] = [getAxisTime(state.t), plot.xAxis];
    cursor.setAttribute("transform", `translate(${geometry.scaleX(time)})`);
    cursor.setAttribute("visibility", min <= time && time <= max ? "visible" : "hidden");
    const [label, isInRightHalf] = [cursor.lastChild, time > (min + max) / 2];
    label.textContent = plot.formatValue(state.t);
    label.setAttribute("x", isInRightHalf ? -4 : 4);
    label.setAttribute("text-anchor", isInRightHalf ? "end" : "start");
  }

  function updatePlot() {
    plot = definePlot();
    summary.textContent = summary.title = plot.summary ?? "";
    for (const button of saveButtons.children) button.disabled = !plot.table;
    drawPlot();
  }

  addSeekListeners(svg, ({ clientX }) => {
    if (!cursor) return;
    const time = geometry.unscaleX(clientX - svg.getBoundingClientRect().left);
    seekToFrame(Math.round(getFrameAtAxisTime(time)));
  });
  for (const button of saveButtons.children) {
    button.onclick = () =>
      savePlot(title.textContent, plot, `${name}${plot.fileSuffix ?? ""}`, button.value);
  }
  new ResizeObserver(drawPlot).observe(svg.parentElement);
  subscribe((changes) => {
    if (changes.hasNewData || stateKeys.some((key) => key in changes)) updatePlot();
    else updateCursor();
  });
  return updatePlot;
}

// With several channels, the legend's checkboxes select the plotted ones.
function initIntensityPanel() {
  const checkboxes = data.channels.map(() =>
    createElement("input", { type: "checkbox", checked: true, onchange: () => updatePlot() }),
  );
  const getChannels = () => data.channels.filter((_, index) => checkboxes[index].checked);
  const definePlot = () => defineIntensityPlot(state.track, getChannels());
  const updatePlot = initPlotPanel("intensity", definePlot, ["track"]);
  $("#channels").hidden = checkboxes.length < 2;
  for (const [index, { name }] of data.channels.entries()) {
    const label = createElement("label", {}, checkboxes[index], ` ${name}`);
    label.style.color = checkboxes[index].style.accentColor = getLineColor(SCREEN_THEME, index);
    $("#channels").append(label);
  }
}

export function initPlots() {
  initIntensityPanel();
  initPlotPanel("growth", defineGrowthPlot);
  initPlotPanel("cycle-length", defineCyclePlot);
  initPlotPanel("speed", defineSpeedPlot);
}
