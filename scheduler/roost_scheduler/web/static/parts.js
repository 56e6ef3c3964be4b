// Pieces that more than one page uses.

import { h } from "./dom.js";
import { overviewLink, subjectLink } from "./routes.js";
import { clock, number, stateName, tone } from "./words.js";

export const badge = (state) => h("span.state", { "data-tone": tone(state), title: state }, stateName(state));
export const nameLink = (kind, name) => h("a.name", { href: subjectLink(kind, name), title: name }, name);
export const replicaLink = (name) => h("a", { href: overviewLink({ on: name }) }, name);
export const fraction = ({ ready, wanted }) => `${number(ready)} / ${number(wanted)}`;
export const empty = (...words) => h("p.empty", words);

export function card(id, title, aside, ...content) {
  return h("section.card", { id }, h("div.head", h("h2", title), aside), content);
}

export function tile(label, value, ...below) {
  return h("div.tile", h("span.label", label), h("strong", value), below);
}

/** Each column is a heading, a class for its cells, and a function from a row to a cell's content. */
export function table(columns, rows) {
  const headings = columns.map(([heading, kind]) => h(`th.${kind}`, { scope: "col" }, heading));
  const body = rows.map((row) =>
    h(
      "tr",
      columns.map(([, kind, cell]) => h(`td.${kind}`, cell(row))),
    ),
  );
  return h("div.scrolls", h("table", h("thead", h("tr", headings)), h("tbody", body)));
}

export function eventList(events, { named }) {
  if (!events.length) return empty("Nothing has happened since the scheduler started.");
  const subject = ({ kind, name }) =>
    ["model", "job"].includes(kind) ? h("a", { href: subjectLink(kind, name) }, name) : name;
  const columns = [
    ["Time", "time", (event) => clock(event.time)],
    named && ["Object", "short", subject],
    ["Event", "word", (event) => h(event.warning ? "span.problem" : "span", stateName(event.reason))],
    ["Message", "reason", (event) => [event.message, event.by && h("small", ` · by ${event.by}`)]],
  ];
  return table(columns.filter(Boolean), events);
}
