// Numbers, times and states as people read them.

const UNITS = [
  [40, "TiB"],
  [30, "GiB"],
  [20, "MiB"],
  [10, "KiB"],
];
const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

const TONES = {
  good: ["ModelAvailable", "Available", "Running", "Succeeded"],
  busy: ["ModelProgressing", "Loading", "LoadRequested", "Starting", "Reserved", "Restarting", "Draining"],
  warn: ["ScheduleFailed", "Pending"],
  bad: ["ModelFailed", "LoadFailed", "Failed"],
};

const CAUSES = {
  AgentsReconnecting: "Waiting for agents to reconnect",
  BackingOff: "Waiting to try again",
  CanaryRejected: "Canary rejected",
  Closed: "Replicas are cordoned or draining",
  FailedToLoad: "Failed to load",
  LacksCapabilities: "No replica has the capability",
  LacksCpus: "Not enough free CPUs",
  LacksGpus: "No free GPU",
  LacksImage: "No replica has the image",
  LacksLabel: "No replica has the label",
  LacksMemory: "Not enough free memory",
  MakingWay: "Others are making way",
  NoReplicas: "No replica is connected",
  RunsNoJobs: "No replica runs jobs",
  TooFewGpus: "Needs more GPUs than any replica has",
  TooSmall: "Larger than any replica",
};

export const number = (value) => NUMBERS.format(value);
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const clock = (time) => CLOCK.format(time * 1000);
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const tone = (state) => Object.keys(TONES).find((each) => TONES[each].includes(state)) ?? "idle";
export const stateName = (state) => spaced(state.replace(/^Model/, ""));
export const causeName = (cause) => (Object.hasOwn(CAUSES, cause) ? CAUSES[cause] : spaced(cause));

export function size(bytes) {
  const [power, unit] = UNITS.find(([each]) => bytes >= 2 ** each) ?? [0, "B"];
  return `${number(bytes / 2 ** power)} ${unit}`;
}

export function span(seconds) {
  const [length, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([each]) => seconds >= each) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / length))} ${unit}`;
}

function spaced(word) {
  return word.replace(/(?<=.)[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
}
