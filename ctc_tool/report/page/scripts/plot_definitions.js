// The content of each plot. A plot is either { placeholder }, or a chart (see chart.js) with:
//   summary: one line of text.
//   table: { columnNames, rows }, the plotted values.
//   formatValue(t): for plots over time, the text of the value in frame `t`.
//   fileSuffix: optional, for the names of saved files.

import { data, getAxisTime, getCellTracks } from "report/model.js";
import { getDetectionIndex, lastFrame, tracksByFrame } from "report/model.js";
import { formatNumber, roundToPrecision } from "report/numbers.js";

const getMax = (values) => values.reduce((max, value) => Math.max(max, value), -Infinity);
const getMin = (values) => values.reduce((min, value) => Math.min(min, value), Infinity);
const createZeroBasedAxis = (title, values, minStep) => ({
  title,
  min: 0,
  max: 1.05 * getMax(values) || 1,
  minStep,
});

function createTimeAxis(begin = 0, end = lastFrame) {
  const { title, step } = data.time_axis;
  return { title, min: getAxisTime(begin), max: getAxisTime(end), minStep: step };
}

// Returns a table of `rows` that start with a frame index, which becomes a frame number and a time.
function createTimeTable(valueNames, rows) {
  const isCalibrated = data.frame_times !== null;
  const getTimeFields = (t) => (isCalibrated ? [roundToPrecision(getAxisTime(t))] : []);
  return {
    columnNames: ["Frame", ...(isCalibrated ? [data.time_axis.title] : []), ...valueNames],
    rows: rows.map(([t, ...values]) => [data.frame_numbers[t], ...getTimeFields(t), ...values]),
  };
}

export function defineGrowthPlot() {
  const counts = tracksByFrame.map((tracks) => tracks.length);
  return {
    summary: `From ${formatNumber(counts[0])} to ${formatNumber(counts[lastFrame])} cells`,
    xAxis: createTimeAxis(),
    yAxis: createZeroBasedAxis("Cell count", counts, 1),
    lines: [{ points: counts.map((count, t) => [getAxisTime(t), count]) }],
    table: createTimeTable(["Cell count"], [...counts.entries()]),
    formatValue: (t) => formatNumber(counts[t]),
  };
}

export function defineCyclePlot() {
  const { survival, median, complete_count: completeCount, censored_count } = data.cycles;
  if (!completeCount) return { placeholder: "No cell is seen from birth to division" };
  const unit = data.units.time_unit || "frames";
  const medianText = median === null ? "not reached" : `${formatNumber(median)} ${unit}`;
  const countText = [completeCount, completeCount + censored_count].map(formatNumber).join(" of ");
  const steps = survival.flatMap(([age, fraction], index) => [
    [age, survival[index - 1]?.[1] ?? 1],
    [age, fraction],
  ]);
  const medianPoints = [[0, 0.5], [median, 0.5], [median, 0]];
  const [ageTitle, fractionTitle] = [`Time since birth (${unit})`, "Fraction undivided"];
  const ages = survival.map(([age]) => age);
  return {
    summary: `Median ${medianText} · ${countText} divided`,
    xAxis: createZeroBasedAxis(ageTitle, ages, data.units.frame_interval),
    yAxis: { title: fractionTitle, min: 0, max: 1 },
    lines: [
      { points: [[0, 1], ...steps], name: "Kaplan-Meier estimate" },
      ...(median === null ? [] : [{ points: medianPoints, isThin: true, isDashed: true }]),
    ],
    table: { columnNames: [ageTitle, fractionTitle], rows: survival },
  };
}

export function defineSpeedPlot() {
  const rows = data.speed_quartiles;
  if (!rows.length) return { placeholder: "No cell is seen in two frames" };
  const unit = data.units.speed_unit;
  const medianByFrame = new Map(rows.map(([t, , median]) => [t, median]));
  const valueNames = ["Lower quartile", "Median", "Upper quartile"];
  return {
    summary: "Median and quartiles",
    xAxis: createTimeAxis(),
    yAxis: createZeroBasedAxis(`Speed (${unit})`, rows.map((row) => row[3])),
    band: rows.map(([t, lower, , upper]) => [getAxisTime(t), lower, upper]),
    lines: [{ points: rows.map(([t, , median]) => [getAxisTime(t), median]) }],
    table: createTimeTable(valueNames.map((name) => `${name} speed (${unit})`), rows),
    formatValue: (t) => (medianByFrame.has(t) ? formatNumber(medianByFrame.get(t)) : ""),
  };
}

// Returns [t, label, one intensity per channel] for each detection of `tracks`.
const getIntensityRows = (tracks, channels) =>
  tracks.flatMap((track) =>
    Array.from({ length: track.end - track.begin + 1 }, (_, offset) => {
      const index = getDetectionIndex(track, track.begin + offset);
      const intensities = channels.map((channel) => channel.mean_intensity[index]);
      return [track.begin + offset, track.label, ...intensities];
    }),
  );

// Plots the cell of `track` and its mother in `channels`, a subset of `data.channels`.
export function defineIntensityPlot(track, channels) {
  if (!track) return { placeholder: "Select a cell" };
  const cellTracks = getCellTracks(track);
  const mother = cellTracks[0].parent;
  const motherTracks = mother ? getCellTracks(mother) : [];
  const rows = getIntensityRows([...motherTracks, ...cellTracks], channels);
  const values = rows.flatMap((row) => row.slice(2)).filter((value) => value !== null);
  if (!values.length) return { placeholder: channels.length ? "Not measured" : "Select a channel" };

  // The null point after each track interrupts the line at gaps and divisions.
  const getPoints = (tracks, channel) =>
    tracks.flatMap((track) => [
      ...getIntensityRows([track], [channel]).map(([t, , value]) => [getAxisTime(t), value]),
      [0, null],
    ]);
  const [min, max] = [getMin(values), getMax(values)];
  const margin = 0.08 * (max - min || Math.abs(max) || 1);
  const valuesByFrame = new Map(rows.map(([t, , ...values]) => [t, values]));
  const labels = cellTracks.map(({ label }) => label);
  const valueNames = channels.map(({ name }) => `Mean intensity, ${name}`);
  return {
    summary: `Track ${labels.join(", ")}${mother ? ` · thin line: mother ${mother.label}` : ""}`,
    fileSuffix: `-track-${labels[0]}`,
    xAxis: createTimeAxis(rows[0][0], rows.at(-1)[0]),
    yAxis: { title: "Mean intensity", min: min - margin, max: max + margin },
    lines: channels.flatMap((channel) => {
      const color = data.channels.indexOf(channel);
      return [
        { points: getPoints(motherTracks, channel), color, isThin: true },
        { points: getPoints(cellTracks, channel), color, name: channel.name },
      ];
    }),
    table: createTimeTable(["Track", ...valueNames], rows),
    formatValue: (t) =>
      (valuesByFrame.get(t) ?? []).filter((value) => value !== null).map(formatNumber).join(" · "),
  };
}
