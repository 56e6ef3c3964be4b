// Plots of the last ten minutes. The lines stretch to their box, and the labels are ordinary text around it.

import { h } from "./dom.js";
import { clock, number } from "./words.js";

const SECONDS = 600;
const STEP_SECONDS = 5;
const [WIDTH, HEIGHT] = [600, 100];
const LOAD = { requests: 1, failures: 2, queue: 3 };
const SIZE = { wanted: 1, ready: 2 };

export const latestRate = (traffic) => traffic.at(-1)?.[LOAD.requests] ?? 0;

export function sparkline(traffic, now) {
  const points = loadPoints(traffic, "requests");
  return drawing("svg.spark", "Requests in the last ten minutes", [{ tone: "busy", points, filled: true }], now);
}

export function trafficPlot(traffic, now) {
  return plot("Requests a second", now, [
    { name: "answered", tone: "busy", points: loadPoints(traffic, "requests"), filled: true },
    { name: "failed", tone: "bad", points: loadPoints(traffic, "failures"), filled: true },
  ]);
}

export function scalingPlot(title, ready, sizes, traffic, now) {
  const series = [
    { name: ready, tone: "good", points: sizePoints(sizes, "ready", now), filled: true },
    { name: "wanted", tone: "idle", points: sizePoints(sizes, "wanted", now), dashed: true },
  ];
  if (traffic.length) series.push({ name: "requests in flight", tone: "busy", points: loadPoints(traffic, "queue") });
  return plot(title, now, series);
}

const loadPoints = (traffic, field) => traffic.map((load) => [load[0] + STEP_SECONDS, load[LOAD[field]]]);

function sizePoints(sizes, field, now) {
  const steps = sizes.map((each, index) => [each[0], sizes[index + 1]?.[0] ?? now, each[SIZE[field]]]);
  return steps
    .filter(([, until]) => until >= now - SECONDS)
    .flatMap(([from, until, value]) => [[Math.max(from, now - SECONDS), value], [until, value]]);
}

function plot(title, now, series) {
  const top = ceiling(series);
  const latest = ({ points }) => number(points.at(-1)?.[1] ?? 0);
  const legend = series.map((each) => h("span.state", { "data-tone": each.tone }, `${latest(each)} ${each.name}`));
  return h("section.card",
    h("div.head", h("h2", title), h("span.legend", legend)),
    h("div.plot",
      h("div.values", [top, top / 2, 0].map((value) => h("span", number(value)))),
      drawing("svg", title, series, now),
      h("div.times", [SECONDS, SECONDS / 2].map((ago) => h("span", clock(now - ago).slice(0, 5))), h("span", "now"))));
}

/** A round number above every point, whose half is round too. */
function ceiling(series) {
  const most = Math.max(1, ...series.flatMap(({ points }) => points.map(([, value]) => value)));
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [2, 4, 6, 8, 10].find((each) => each * power > most);
}

function drawing(selector, label, series, now) {
  const top = ceiling(series);
  const x = (time) => (WIDTH * (1 - (now - time) / SECONDS)).toFixed(1);
  const y = (value) => (HEIGHT * (1 - value / top)).toFixed(1);
  const paths = series.filter(({ points }) => points.some(([, value]) => value)).map(({ points, tone, filled, dashed }) => {
    const line = `M${points.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}`;
    const area = `${line}V${HEIGHT}H${x(points[0][0])}Z`;
    return [filled && h("path.area", { d: area, "data-tone": tone }), h(dashed ? "path.dashed" : "path", { d: line, "data-tone": tone })];
  });
  const grid = [0, HEIGHT / 2, HEIGHT].map((level) => h("line", { x1: 0, x2: WIDTH, y1: level, y2: level }));
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  return h(selector, frame, grid, paths);
}
