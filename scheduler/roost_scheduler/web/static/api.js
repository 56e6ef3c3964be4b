// Calls to the scheduler. The token lasts as long as the tab, and travels only in a header.

// A scheduler with nothing new answers after 5 s, so one that takes this long is gone or frozen.
const PATIENCE_MS = 9000;

export class Refused extends Error {
  constructor(status, { error, standby }) {
    super(error);
    Object.assign(this, { status, standby });
  }
}

export const hasToken = () => sessionStorage.getItem("token") !== null;
export const keepToken = (token) => sessionStorage.setItem("token", token.trim().replace(/[^ -~]/g, "?"));

/** Takes the token out of the link, so that it is neither on screen nor in a link that is copied. */
export function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  keepToken(token);
  history.replaceState(null, "", "#/");
}

export async function read(path, query, signal) {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
  return (await call(`${path}?${new URLSearchParams(query)}`, limited)).json();
}

/** Yields lists of the JSON lines that have come. */
export async function* stream(path, signal) {
  const reader = (await call(path, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done;) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    yield lines.map((line) => JSON.parse(line));
  }
}

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

async function call(path, signal) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem("token")}` } : {};
  const response = await fetch(`api/${path}`, { headers, signal });
  if (!response.ok) throw new Refused(response.status, await response.json());
  return response;
}
