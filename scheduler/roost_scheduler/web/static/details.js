// The page of one model or job.

import { h } from "./dom.js";
import { badge, card, empty, eventList, fraction, replicaLink, table, tile } from "./parts.js";
import { latestRate, scalingPlot, trafficPlot } from "./plots.js";
import { count, number, size, span, tone } from "./words.js";

export function modelPage(data, route) {
  const { versions, copies, traffic, now } = data;
  const [newest] = versions;
  const age = (row) => span(now - row.since);
  const versionColumns = [
    ["Version", "number", (row) => row.number],
    ["State", "word", (row) => badge(row.state)],
    ["Traffic", "number", (row) => `${row.traffic}%`],
    ["Copies", "number", fraction],
    ["For", "number", (row) => row.since > 0 && age(row)],
    ["Source", "reason", (row) => [h("code", row.uri), row !== newest && row.reason && h("div", row.reason)]],
  ];
  const copyColumns = [
    ["Version", "number", (row) => row.version],
    ["State", "word", (row) => badge(row.state)],
    ["Replica", "word", (row) => [replicaLink(row.replica), row.gpus.length > 0 && ` GPU ${row.gpus.join(", ")}`]],
    ["For", "number", age],
    [
      "Problem",
      "reason",
      (row) => [row.reason, row.details && h("details", h("summary", "Details"), h("pre", row.details))],
    ],
  ];
  return [
    heading(route, newest, data),
    h(
      "div.tiles",
      tile("Copies", fraction(newest), h("small", "loaded / wanted")),
      tile("Version", newest.number, h("small", `requires ${newest.requirements.join(", ") || "nothing"}`)),
      tile("Memory", size(newest.memory), h("small", "booked for each copy")),
      tile("Requests a second", number(latestRate(traffic)), h("small", "in the last 5 s")),
    ),
    h("div.pair", trafficPlot(data), scalingPlot("loaded", data)),
    card("versions", "Versions", null, table(versionColumns, versions)),
    card(
      "copies",
      "Copies",
      cut(copies, data.total),
      copies.length ? table(copyColumns, copies) : empty("It has no copy."),
    ),
    ...ending(data),
  ];
}

export function jobPage(data, route) {
  const { workers, now } = data;
  const columns = [
    ["Rank", "number", (row) => row.rank],
    ["State", "word", (row) => badge(row.state)],
    ["Group", "word", (row) => row.group],
    ["Replica", "word", (row) => replicaLink(row.replica)],
    ["Reason", "reason", (row) => row.reason],
  ];
  return [
    heading(route, data, data),
    h(
      "div.tiles",
      tile("Workers", fraction(data), h("small", "active / wanted")),
      tile("Attempt", data.attempt, h("small", count(data.failures, "failure"))),
      tile("Run", data.run, h("small", `submitted ${span(now - data.started)} ago`)),
      tile(data.finished ? "Took" : "So far", span((data.finished || now) - data.started)),
    ),
    scalingPlot("active", data),
    card(
      "workers",
      "Workers",
      cut(workers, data.total),
      workers.length ? table(columns, workers) : empty("It has no worker."),
    ),
    ...ending(data),
  ];
}

export function missingPage({ kind, name }) {
  return [crumbs(kind), h("h1", name), empty(`There is no ${kind} of this name. It shows here as soon as there is.`)];
}

const crumbs = (kind) => h("nav.crumbs", h("a", { href: "#/" }, "Cluster"), ` / ${kind}`);
const cut = (rows, total) => total > rows.length && h("small", `the first ${rows.length} of ${number(total)}`);

function heading({ kind, name }, { state, reason }, { retry, now }) {
  const next = retry > now && ` · tries again in ${span(retry - now + 1)}`;
  return h(
    "div.heading",
    crumbs(kind),
    h("h1", name, badge(state)),
    reason && h("p.why", { "data-tone": tone(state) }, reason, next),
  );
}

function ending({ servers, events }) {
  const mark = (fits) => h("span.state", { "data-tone": fits ? "good" : "warn" }, fits ? "Fits" : "Does not fit");
  const replicas = (server) =>
    server.total > 0 &&
    h(
      "details",
      h("summary", "Each replica ", cut(server.replicas, server.total)),
      server.replicas.map((each) => h("div", replicaLink(each.name), ` ${each.reason}`)),
    );
  const columns = [
    ["Server", "word", (server) => server.name],
    ["Verdict", "word", (server) => mark(server.fits)],
    ["Why", "reason", (server) => [server.reason, replicas(server)]],
  ];
  return [
    h("div", servers.length > 0 && card("explanation", "Where it can go", null, table(columns, servers))),
    card("events", "Events", null, eventList(events, { named: false })),
  ];
}
