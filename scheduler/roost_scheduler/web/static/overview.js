// The first page: what waits, what is where, and the lists.

import { h } from "./dom.js";
import { badge, card, empty, eventList, fraction, nameLink, table, tile } from "./parts.js";
import { latestRate, sparkline } from "./plots.js";
import { replicaRow } from "./replicas.js";
import { overviewLink } from "./routes.js";
import { causeName, count, number, size, span, stateName, sum, tone } from "./words.js";

const TONE_ORDER = ["good", "busy", "warn", "bad", "idle"];

export function overviewPage(data, { query }) {
  const isFiltered = Boolean(query.search || query.state || query.cause || query.on);
  const lists = [
    (data.models.total > 0 || !(data.jobs.total || (query.search && data.replicas.total))) &&
      models(data, query, isFiltered),
    data.jobs.total > 0 && jobs(data, query),
  ];
  return [tiles(data), ...sections(data, query, lists, isFiltered)].map((part) => h("div", part)); // Each keeps its place.
}

/** Whatever was asked for comes first. */
function sections(data, query, lists, isFiltered) {
  if (!isFiltered)
    return [
      waits(data, query),
      replicas(data, query),
      ...lists,
      card("events", "Latest events", null, eventList(data.events, { named: true })),
    ];
  if (query.state || query.cause) return [filters(query), ...lists];
  if (query.on) return [filters(query), replicas(data, query), ...lists];
  return [filters(query), waits(data, query), ...lists, data.replicas.total > 0 && replicas(data, query)];
}

function tiles({ modelStates, jobStates, capacity, gateways, traffic, now }) {
  const percent = capacity.memory && Math.round((100 * capacity.memory_booked) / capacity.memory);
  const machines = [count(capacity.replicas, "replica"), capacity.gpus && count(capacity.gpus, "GPU")];
  return h(
    "div.tiles",
    statesTile("Models", modelStates),
    statesTile("Jobs", jobStates),
    tile(
      "Memory booked",
      `${percent}%`,
      h("div.meter", h("i", { "data-tone": "busy", style: `flex:0 0 ${percent}%` })),
      h(
        "small",
        `${size(capacity.memory_booked)} of ${size(capacity.memory)} · ${machines.filter(Boolean).join(" · ")}`,
      ),
    ),
    tile(
      "Requests a second",
      number(latestRate(traffic)),
      sparkline({ traffic, now }),
      h("small", gateways ? `through ${count(gateways, "gateway")}` : "no gateway is connected"),
    ),
  );
}

function statesTile(label, counts) {
  const rank = ([state]) => TONE_ORDER.indexOf(tone(state));
  const states = Object.entries(counts).sort((a, b) => rank(a) - rank(b));
  const link = ([state, total]) =>
    h(
      "a.state",
      { href: overviewLink({ state }), "data-tone": tone(state) },
      `${number(total)} ${stateName(state).toLowerCase()}`,
    );
  return tile(
    label,
    number(sum(Object.values(counts))),
    h(
      "div.meter",
      states.map(([state, total]) => h("i", { "data-tone": tone(state), style: `flex:${total}` })),
    ),
    h("small.legend", states.length ? states.map(link) : "none"),
  );
}

function filters({ search, state, cause, on }) {
  const terms = [
    search && `named like “${search}”`,
    state && stateName(state),
    cause && causeName(cause),
    on && `on ${on}`,
  ];
  return h(
    "p.filters",
    "Showing only",
    terms.filter(Boolean).map((term) => h("span.chip", term)),
    h("a", { href: "#/" }, "Show all"),
  );
}

function waits({ waiting, missing, now }, query) {
  const absent = Object.entries(missing).map(([server, lacking]) =>
    h("div.wait", { "data-tone": "warn" }, h("h3", `Server ${server} lacks ${count(lacking, "declared replica")}`)),
  );
  if (!waiting.length && !absent.length) {
    return (
      !query.search && h("p.calm", { id: "waiting" }, h("span.state", { "data-tone": "good" }, "Nothing is waiting."))
    );
  }
  const groups = waiting.map(({ kind, cause, total, rows }) =>
    h(
      "div.wait",
      { "data-tone": ["FailedToLoad", "CanaryRejected"].includes(cause) ? "bad" : "warn" },
      h("h3", causeName(cause), h("a", { href: overviewLink({ cause, search: query.search }) }, count(total, kind))),
      rows.map((row) =>
        h("div.waiter", nameLink(kind, row.name), h("span.reason", row.reason), h("small", span(now - row.since))),
      ),
    ),
  );
  return card("waiting", "Waiting", null, groups, absent);
}

function replicas(data, query) {
  const search = query.search?.trim().toLowerCase();
  const rows = data.replicas.rows.map((replica) =>
    replicaRow(replica, !search || replica.name.includes(search) ? "" : search),
  );
  const none = query.on
    ? empty(`${query.on} is not connected.`)
    : empty("No agent is connected. Start one with ", h("code", "roost agent"), ".");
  return card("replicas", "Replicas", pager("replicas", data, query), rows.length ? rows : none);
}

function models(data, query, isFiltered) {
  const columns = [
    ["Name", "short", (row) => nameLink("model", row.name)],
    ["State", "word", (row) => badge(row.state)],
    ["Copies", "number", fraction],
    ["Version", "number", (row) => row.version],
    ["Memory", "number", (row) => size(row.memory)],
    ["Req/s", "number", (row) => (row.requests ? number(row.requests) : "")],
    ["Server", "word", (row) => row.server],
    ["Reason", "reason", (row) => row.reason],
  ];
  const none = isFiltered
    ? empty("Nothing matches.")
    : empty("No models yet. Add one with ", h("code", "roost apply -f FILE"), ".");
  return card(
    "models",
    "Models",
    pager("models", data, query),
    data.models.total ? table(columns, data.models.rows) : none,
  );
}

function jobs(data, query) {
  const columns = [
    ["Name", "short", (row) => nameLink("job", row.name)],
    ["State", "word", (row) => badge(row.state)],
    ["Workers", "number", fraction],
    ["Attempt", "number", (row) => row.attempt || ""],
    ["Reason", "reason", (row) => row.reason],
  ];
  return card("jobs", "Jobs", pager("jobs", data, query), table(columns, data.jobs.rows));
}

function pager(list, data, query) {
  const { total, page, size: perPage, rows } = data[list];
  if (total <= perPage) return null;
  const turn = (to, rel, sign) => {
    const href = to >= 0 && to * perPage < total && overviewLink({ ...query, [list]: to });
    return h("a", { href, rel, "aria-label": `${rel === "next" ? "Next" : "Previous"} ${list}` }, sign);
  };
  const first = page * perPage;
  return h(
    "nav.pager",
    { "aria-label": `Pages of ${list}` },
    h("span", `${number(first + 1)}–${number(first + rows.length)} of ${number(total)}`),
    turn(page - 1, "prev", "‹"),
    turn(page + 1, "next", "›"),
  );
}
