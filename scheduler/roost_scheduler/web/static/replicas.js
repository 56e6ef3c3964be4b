// A replica as bars of its memory and GPUs, filled with its models and workers.

import { h } from "./dom.js";
import { replicaLink } from "./parts.js";
import { subjectLink } from "./routes.js";
import { count, number, size, sum } from "./words.js";

// Blues and greens for models, so that amber and red keep their meaning and violet can stand for jobs.
const MODEL_HUES = { first: 145, range: 131 };
const JOB_HUE = 320;
const LEGIBLE_SHARE = 0.08; // Of a bar. A thinner piece has little or no room for its name.
const SETTLED = ["loaded", "running"];

export function replicaRow(replica, search) {
  const { copies, workers, cpus, cpus_booked: cpusBooked } = replica.capacity;
  const offers = [...replica.capabilities, ...Object.entries(replica.labels).map((pair) => pair.join("="))].join(", ");
  const holds = [
    (copies || !workers) && count(copies, "copy", "copies"),
    workers && count(workers, "worker"),
    cpusBooked && `${number(cpusBooked)} of ${count(cpus, "CPU")}`,
  ];
  return h(
    "div.replica",
    { "data-replica": replica.name },
    h(
      "div.about",
      h(
        "div",
        replicaLink(replica.name),
        replica.admission !== "open" && h("span.state", { "data-tone": "warn" }, replica.admission),
      ),
      h("small", { title: offers }, holds.filter(Boolean).join(" · ")),
    ),
    h(
      "div.bars",
      bar("Memory", replica.memory, search),
      replica.gpus.map((gpu, index) => bar(`GPU ${index}`, gpu, search)),
    ),
  );
}

function bar(label, { total, booked, pieces, others }, search) {
  const width = (bytes) => `flex-basis:${((100 * bytes) / Math.max(total, booked, 1)).toFixed(3)}%`;
  const rest = booked - sum(pieces.map((piece) => piece.size));
  const restWords = `${number(others)} ${pieces.length ? "more" : "small ones"}`;
  return [
    h("span.label", label),
    h(
      "div.bar",
      { role: "group", "aria-label": label },
      pieces.map((each) => piece(each, width(each.size), search)),
      others > 0 &&
        h(
          search ? "span.piece.rest.dim" : "span.piece.rest",
          { style: width(rest), title: `${restWords}, ${size(rest)}` },
          h("span", restWords),
        ),
      captions(pieces.filter((each) => each.size < LEGIBLE_SHARE * total), search),
    ),
    h("span.amount", h("b", size(booked)), ` of ${size(total)}`),
  ];
}

/** Names thin pieces in the bar's free part, as many as fit. */
function captions(pieces, search) {
  const shown = new Map(pieces.filter(({ name }) => name && name.includes(search)).map((each) => [each.kind + each.name, each]));
  const caption = ({ kind, name }) =>
    h("a", { href: subjectLink(kind, name), style: `--hue:${hue(kind, name)}`, tabindex: -1 }, name);
  return h("span.captions", [...shown.values()].map(caption));
}

/** The lists have the same links, so Tab passes these by. */
function piece({ kind, name, part, phase, size: bytes }, width, search) {
  const looks = [!SETTLED.includes(phase) && ".changing", search && (name.includes(search) ? ".found" : ".dim")];
  const title = `${kind} ${name}, ${part}: ${size(bytes)}, ${phase}`;
  const attributes = {
    href: name && subjectLink(kind, name),
    style: `${width};--hue:${hue(kind, name)}`,
    title,
    "aria-label": title,
    tabindex: -1,
  };
  return h(`a.piece${looks.filter(Boolean).join("")}`, attributes, h("span", name));
}

const hue = (kind, name) => (kind === "job" ? JOB_HUE : MODEL_HUES.first + (hash(name) % MODEL_HUES.range));
const hash = (name) => [...name].reduce((total, letter) => (total * 37 + letter.charCodeAt(0)) % 1000003, 7);
