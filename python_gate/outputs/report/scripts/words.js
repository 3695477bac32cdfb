// Numbers, times and statuses as the reader sees them. Times are seconds since 1970, shown in UTC.
const DAY = 86400;
const NOBODY = "No owner";
const NO_SCORE = "–";
const BLOCKS = ["blocked", "held back"];

const sum = (values) => values.reduce((total, value) => total + value, 0);
const number = (value) => value.toLocaleString("en");
const plural = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

const dates = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", year: "numeric", timeZone: "UTC" });
const date = (seconds) => dates.format(seconds * 1000);
const time = (seconds) => `${date(seconds)}, ${new Date(seconds * 1000).toISOString().slice(11, 16)}`;

function ago(seconds) {
  if (seconds < 3600) return "under an hour ago";
  if (seconds < 2 * DAY) return `${plural(Math.floor(seconds / 3600), "hour")} ago`;
  return `${plural(Math.floor(seconds / DAY), "day")} ago`;
}

// Rounded down, so that only a perfect score reads 100%.
function percent({ passed, judged }) {
  return judged ? `${Math.floor((1000 * passed) / judged) / 10}%` : NO_SCORE;
}

function tone(status) {
  if (["pass", "passed", "healthy", "built"].includes(status)) return "good";
  if (["warn", "warned", "warning", "quarantine", "quarantined", "stale", "silent"].includes(status)) return "warn";
  if (["skipped", "not run", "no run", "pruned", "idle", "undone", "over"].includes(status)) return "none";
  return "bad";
}
