// Plots of up to ten minutes. The lines stretch to their box, and the labels are ordinary text around it.

import { h } from "./dom.js";
import { number, span } from "./words.js";

const PERIODS = [60, 120, 300, 600];
const STEP_SECONDS = 5;
const [WIDTH, HEIGHT] = [600, 100];
const LOAD = { requests: 1, failures: 2, queue: 3 };
const SIZE = { wanted: 1, ready: 2 };

export const latestRate = (traffic) => traffic.at(-1)?.[LOAD.requests] ?? 0;

/** The shortest period that shows all that is known of something, so that a young history fills its plot too. */
function periodOf({ sizes = [], traffic, now }) {
  const began = Math.min(sizes[0]?.[0] ?? now, traffic.find((load) => load[LOAD.requests])?.[0] ?? now);
  return { from: now - (PERIODS.find((each) => now - each <= began) ?? PERIODS.at(-1)), now };
}

export function sparkline(data) {
  const period = periodOf(data);
  const points = loadPoints(data.traffic, "requests", period);
  return drawing("svg.spark", "Recent requests", [{ tone: "busy", points, filled: true }], period);
}

export function trafficPlot(data) {
  const period = periodOf(data);
  return plot("Requests a second", period, [
    { name: "answered", tone: "busy", points: loadPoints(data.traffic, "requests", period), filled: true },
    { name: "failed", tone: "bad", points: loadPoints(data.traffic, "failures", period), filled: true },
  ]);
}

export function scalingPlot(ready, data) {
  const period = periodOf(data);
  const series = [
    { name: ready, tone: "good", points: sizePoints(data.sizes, "ready", period), filled: true },
    { name: "wanted", tone: "idle", points: sizePoints(data.sizes, "wanted", period), dashed: true },
  ];
  const queue = loadPoints(data.traffic, "queue", period);
  if (queue.length) series.push({ name: "requests in flight", tone: "busy", points: queue });
  return plot("Scaling", period, series);
}

function loadPoints(traffic, field, { from }) {
  return traffic.map((load) => [load[0] + STEP_SECONDS, load[LOAD[field]]]).filter(([time]) => time >= from);
}

function sizePoints(sizes, field, { from, now }) {
  const steps = sizes.map((each, index) => [each[0], sizes[index + 1]?.[0] ?? now, each[SIZE[field]]]);
  return steps
    .filter(([, until]) => until >= from)
    .flatMap(([since, until, value]) => [
      [Math.max(since, from), value],
      [until, value],
    ]);
}

function plot(title, period, series) {
  const top = ceiling(series);
  const latest = ({ points }) => number(points.at(-1)?.[1] ?? 0);
  const legend = series.map((each) => h("span.state", { "data-tone": each.tone }, `${latest(each)} ${each.name}`));
  return h(
    "section.card",
    h("div.head", h("h2", title), h("span.legend", legend)),
    h(
      "div.plot",
      h(
        "div.values",
        [top, top / 2, 0].map((value) => h("span", number(value))),
      ),
      drawing("svg", title, series, period),
      h("div.times", h("span", `${span(Math.round(period.now - period.from))} ago`), h("span", "now")),
    ),
  );
}

/** A round number above every point, whose half is round too. */
function ceiling(series) {
  const most = Math.max(1, ...series.flatMap(({ points }) => points.map(([, value]) => value)));
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [2, 4, 6, 8, 10].find((each) => each * power > most);
}

function drawing(selector, label, series, { from, now }) {
  const top = ceiling(series);
  const x = (time) => ((WIDTH * (time - from)) / (now - from)).toFixed(1);
  const y = (value) => (HEIGHT * (1 - value / top)).toFixed(1);
  const paths = series
    .filter(({ points }) => points.some(([, value]) => value))
    .map(({ points, tone, filled, dashed }) => {
      const line = `M${points.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}`;
      const area = `${line}V${HEIGHT}H${x(points[0][0])}Z`;
      return [
        filled && h("path.area", { d: area, "data-tone": tone }),
        h(dashed ? "path.dashed" : "path", { d: line, "data-tone": tone }),
      ];
    });
  const grid = [0, HEIGHT / 2, HEIGHT].map((level) => h("line", { x1: 0, x2: WIDTH, y1: level, y2: level }));
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  return h(selector, frame, grid, paths);
}
