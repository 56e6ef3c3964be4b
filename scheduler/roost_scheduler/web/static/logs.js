// The newest lines of a model's or a job's logs.

import { pause, stream } from "./api.js";
import { h } from "./dom.js";

const LINES = 1000;
const LINE_LENGTH = 2000;
const RETRY_MS = 2000;

/** Returns a function to call with each update. Logs that had ended are read again when its argument changes. */
export function followLogs(path, pane, signal) {
  let reading = false;
  let completeFor;
  pane.replaceChildren();
  return async (attempt) => {
    if (reading || completeFor === attempt) return;
    reading = true;
    try {
      await readInto(pane, stream(`${path}/logs`, signal));
      if (path.startsWith("job/")) completeFor = attempt;
    } catch {
      await pause(RETRY_MS); // The page's own notice says what is wrong.
    }
    reading = false;
  };
}

async function readInto(pane, batches) {
  const unfinished = new Map(); // By source: the element of a line whose end has not come.
  pane.replaceChildren();
  for await (const chunks of batches) {
    const isAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 20;
    for (const { source, text, problem, error } of chunks) {
      if (error) throw new Error(error);
      if (problem) pane.append(line(source, h("span.problem", problem)));
      else append(pane, unfinished, source, text);
    }
    while (pane.childElementCount > LINES) pane.firstChild.remove();
    if (isAtEnd) pane.scrollTop = pane.scrollHeight;
  }
}

function append(pane, unfinished, source, text) {
  const begun = unfinished.get(source);
  begun?.element.remove();
  unfinished.delete(source);
  const lines = ((begun?.text ?? "") + text).split(/\r?\n/).slice(-LINES);
  const rest = lines.pop().slice(-LINE_LENGTH);
  pane.append(...lines.map((each) => line(source, lastWritten(each))));
  if (rest) unfinished.set(source, { text: rest, element: pane.appendChild(line(source, lastWritten(rest))) });
}

/** A progress bar writes its line again and again. */
const lastWritten = (text) => (text.split("\r").findLast(Boolean) ?? "").slice(0, LINE_LENGTH);
const line = (source, content) => h("div", h("span.source", source), h("span", content));
