// Keeps the page in step with its address and with the scheduler.

import { Refused, hasToken, keepToken, pause, read, takeTokenFromLink } from "./api.js";
import { jobPage, missingPage, modelPage } from "./details.js";
import { show } from "./dom.js";
import { followLogs } from "./logs.js";
import { overviewPage } from "./overview.js";
import { currentRoute, overviewLink } from "./routes.js";
import { clock, sum } from "./words.js";

const RETRY_MS = 1000;
const TYPING_MS = 120;
const PAGES = { model: modelPage, job: jobPage };

const [view, search, link, notice, signIn, token, logs] = [
  "view",
  "search",
  "link",
  "notice",
  "sign-in",
  "token",
  "logs",
].map((id) => document.getElementById(id));
const main = document.querySelector("main");
let visit = new AbortController();
let heardAt, typing, subject;

/** A hidden tab asks for nothing. */
function restart() {
  takeTokenFromLink();
  visit.abort();
  visit = new AbortController();
  const route = currentRoute();
  if (document.activeElement !== search) search.value = route.query.search ?? "";
  const next = `${route.kind}/${route.name}`;
  if (subject && subject !== next) {
    show(view);
    logs.hidden = true;
    scrollTo(0, 0);
    if (document.activeElement !== search) main.focus({ preventScroll: true });
  }
  subject = next;
  if (!document.hidden) follow(route, visit.signal);
}

async function follow(route, signal) {
  const path = route.kind ? `${route.kind}/${route.name}` : "overview";
  const keepLogs = route.kind && followLogs(path, logs.querySelector("pre"), signal);
  for (let after = 0; !signal.aborted;) {
    let data;
    try {
      data = await read(path, { ...route.query, after }, signal);
    } catch (error) {
      if (signal.aborted || !explain(error, route)) return;
      after = 0;
      await pause(RETRY_MS);
      continue;
    }
    after = data.revision;
    heardAt = Date.now() / 1000;
    say("Live", "good");
    show(view, (PAGES[route.kind] ?? overviewPage)(data, route));
    const waiting = sum((data.waiting ?? []).map((each) => each.total));
    document.title = [route.name, waiting && `${waiting} waiting`, "Roost"].filter(Boolean).join(" · ");
    logs.hidden = !keepLogs;
    keepLogs?.(`${data.started}/${data.run}/${data.attempt}`);
  }
}

/** Says what went wrong, and returns whether it is worth trying again. */
function explain(error, route) {
  const status = error instanceof Refused && error.status;
  if (!status || (status >= 500 && !error.standby)) {
    const age = view.hasChildNodes() ? ` This is how things stood at ${clock(heardAt)}.` : "";
    say("Offline", "bad", `Lost the scheduler${status ? `: ${error.message}` : ""}. Trying again.${age}`);
    return true;
  }
  show(view, status === 404 && missingPage(route));
  logs.hidden = true;
  document.title = "Roost";
  if (status === 404) say("Live", "good");
  else if (error.standby) say("Standby", "warn", "This scheduler stands by. The page fills in if it comes to lead.");
  else if (status === 400) say("Error", "bad", `This link cannot be shown: ${error.message}.`);
  else {
    say("Locked", "idle", hasToken() ? `The scheduler refused: ${error.message}.` : "");
    signIn.hidden = false;
    token.focus();
  }
  return status === 404 || error.standby;
}

function say(word, tone, message = "") {
  show(link, word);
  show(notice, message);
  link.dataset.tone = notice.dataset.tone = tone;
  main.classList.toggle("stale", tone === "bad");
  signIn.hidden = true;
}

function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
  if (theme === system) localStorage.removeItem("theme");
  else localStorage.setItem("theme", theme);
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

function searchNow() {
  const { kind, query } = currentRoute();
  const target = overviewLink({ state: query.state, cause: query.cause, on: query.on, search: search.value });
  // One entry in the history for a search, not one for each letter.
  if (kind || !query.search) location.assign(target);
  else location.replace(target);
}

/** The links that the keys step through: one for each wait and each row. */
function step(by) {
  const links = [...view.querySelectorAll("a.name")];
  links[Math.max(0, links.indexOf(document.activeElement) + by)]?.focus();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === token) return;
  const leave = () => {
    clearTimeout(typing);
    search.value = "";
    main.focus({ preventScroll: true });
    location.assign(overviewLink());
  };
  const keys =
    event.target === search
      ? { Escape: leave, ArrowDown: () => step(1), Enter: () => step(1) }
      : { Escape: leave, "/": () => (search.focus(), search.select()), j: () => step(1), k: () => step(-1) };
  if (!Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
}

search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(searchNow, TYPING_MS);
});
signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(token.value);
  signIn.reset();
  restart();
});
document.getElementById("theme").addEventListener("click", toggleTheme);
document.addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", restart);
addEventListener("hashchange", restart);
applyTheme();
restart();
