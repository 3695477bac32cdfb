// What guards a table, and how each check stands.
const failedInPeriod = (check) => check.failure !== null && check.failure.at >= periodStart();

// The worst of its latest results. One that is in no contract and didn't judge the last batch is over.
function statusOf(check) {
  const [worst] = Object.values(check.latest).sort((a, b) => rank(b) - rank(a));
  if (!check.guard && !check.latest["last batch"]) return "over";
  return worst ?? "not run";
}

function guardWords({ guard }) {
  if (!guard) return null;
  const origin = guard.via ? `Inherited from ${guard.via}, ${guard.location}` : guard.location;
  const effect = guard.effect[0].toUpperCase() + guard.effect.slice(1);
  return quiet(make("b", "effect", effect), ": ", withCode(guard.why), ". ", origin);
}

function lastFailure(check) {
  if (!failedInPeriod(check)) return null;
  return evidence(make("b", "", `Last failed ${time(check.failure.at)}:`), check.failure);
}

function checkRow(check, table) {
  const places = Object.entries(check.latest).map(([place, status]) => `${place}: ${status}`);
  const differ = new Set(Object.values(check.latest)).size > 1;
  const about = make("div", "",
    make("h4", "", check.label),
    check.threshold && quiet(`Expects ${check.threshold}.`),
    check.reason && quiet(`Why: ${check.reason}`),
    guardWords(check),
    check.owner !== table.owner && quiet(`Owner: ${check.owner}`),
    differ && make("p", "places", places.join(" · ")));
  return make("div", "check", about, pill(statusOf(check)), readableStrip([check]), lastFailure(check));
}

function checks(table) {
  const shown = checksOf(table).filter((check) => statusOf(check) !== "over" || failedInPeriod(check));
  shown.sort((a, b) => rank(statusOf(b)) - rank(statusOf(a)));
  return part("checks", "What guards it",
    table.guards.length > 0 && quiet(withCode(table.guards.join(" "))),
    shown.map((check) => checkRow(check, table)));
}
