"use strict";
// Every value reaches the page as a text node or an attribute of `make`, never as markup.
const facts = JSON.parse(document.getElementById("facts").textContent);
const [ownerBox, periodBox] = ["owner", "period"].map((id) => document.getElementById(id));
const NOBODY = "No owner", DAY = 86400, CARDS = 12;
const STATUSES = ["skipped", "pass", "warn", "quarantine", "fail", "error"]; // as in facts.py
const TONES = { pass: "good", healthy: "good", skipped: "none", "not run": "none" };
for (const word of ["warn", "warning", "quarantine", "stale"]) TONES[word] = "warn";
const tone = (word) => TONES[word] ?? "bad";

function make(tag, attributes, ...children) {
  const drawn = tag === "svg" || tag === "path";
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const number = (value) => value.toLocaleString("en");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const dates = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", year: "numeric", timeZone: "UTC" });
const date = (seconds) => dates.format(seconds * 1000);
const time = (seconds) => `${date(seconds)}, ${new Date(seconds * 1000).toISOString().slice(11, 16)}`;
const dayDate = (day) => date((facts.first + day) * DAY);
// Rounded down, so that only a perfect score reads 100%.
const percent = (passed, judged) => (judged ? `${Math.floor((1000 * passed) / judged) / 10}%` : "–");
const pill = (word) => make("span", `pill ${tone(word)}`, word);
const quiet = (...text) => make("p", "quiet", text);
const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? make("code", "", part) : part));
const section = (id, title, ...content) => make("section", { id }, make("h2", "", title), content);

const firstDay = () => Math.max(0, facts.days - Number(periodBox.value));
const period = () => Array.from({ length: facts.days - firstDay() }, (_, day) => firstDay() + day);
const isChosen = (owner) => !ownerBox.value || (owner ?? NOBODY) === ownerBox.value;
const ownersOf = (problem) => (problem.owners.length ? problem.owners : [null]);
const checksOf = (table) => table.checks.filter((check) => isChosen(table.owner) || isChosen(check.owner));
const scoresOf = (table) => table.scores.filter((score) => isChosen(score.owner));
const totals = (scores, days) => ["passed", "judged"].map((key) => sum(scores.map((s) => sum(days.map((day) => s[key][day])))));
const score = (scores) => percent(...totals(scores, period()));

// One mark for each day, or for several days of a long period, in the colour of the checks' worst result.
function strip(checks) {
  const days = period(), width = Math.ceil(days.length / 45), marks = [], troubled = [];
  for (let end = days.length; end > 0; end -= width) {
    const bin = days.slice(Math.max(0, end - width), end);
    let worst = " ";
    for (const check of checks) for (const day of bin) if (check.days?.[day] > worst) worst = check.days[day];
    const status = STATUSES[worst] ?? "not run";
    const when = dayDate(bin[0]) + (bin.length > 1 ? ` to ${dayDate(bin.at(-1))}` : "");
    marks.unshift(make("i", { class: tone(status), title: `${when}: ${status}` }));
    if (worst > "1") troubled.unshift(`${when}: ${status}`);
  }
  return make("span", { class: "strip", role: "img", "aria-label": troubled.join("; ") || "No failure" }, marks);
}

// A line through points {x, y, text, tone, low, high}. Pointing at it reads out the nearest one.
function plot(points, bottom, top, format, caption) {
  const [left, right] = [points[0].x, points.at(-1).x];
  const x = (value) => (right > left ? (100 * (value - left)) / (right - left) : 50).toFixed(2);
  const y = (value) => (100 - (100 * (Math.min(value, top) - bottom)) / (top - bottom)).toFixed(2);
  const path = (kind, steps) => make("path", { class: kind, d: steps.join("") });
  const edge = (place, side) => x((points[place].x + (points[place + side] ?? points[place]).x) / 2);
  const band = points.map((p, place) =>
    p.low > 1 || p.high ? `M${edge(place, -1)} ${y(p.low ?? 0)}H${edge(place, 1)}V${y(p.high ?? top)}H${edge(place, -1)}Z` : "");
  const dots = (kind) => path(`dots ${kind}`, points.filter((p) => (p.tone ?? "") === kind).map((p) => `M${x(p.x)} ${y(p.y)}h0.001`));
  const readout = make("figcaption", "", caption);
  const point = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const at = left + ((event.clientX - box.left) / box.width) * (right - left);
    readout.textContent = points.reduce((a, b) => (Math.abs(b.x - at) < Math.abs(a.x - at) ? b : a)).text;
  };
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": caption };
  const drawing = make("svg", { ...frame, onpointermove: point, onpointerdown: point, onmouseleave: () => (readout.textContent = caption) },
    path("grid", ["M0 0H100M0 50H100M0 100H100"]), path("band", band),
    path("", points.map((p, place) => `${place ? "L" : "M"}${x(p.x)} ${y(p.y)}`)),
    points.length <= 45 && dots(""), dots("warn"), dots("bad"));
  const axis = (name, labels) => make("div", `axis quiet ${name}`, labels.map((label) => make("span", "", label)));
  const sides = [axis("y", [top, (top + bottom) / 2, bottom].map(format)), drawing, axis("x", [date(left), date(right)])];
  return make("figure", "", make("div", "plot", sides), readout);
}

function grid(header, rows) {
  const cell = (value) => (value === null ? make("td", "quiet", "null") : make("td", "", value));
  const head = make("tr", "", header.map((name) => make("th", "", name)));
  return make("div", "scroll", make("table", "", head, rows.map((row) => make("tr", "", row.map(cell)))));
}

function tiles(problems, tables) {
  const count = (...kinds) => new Set(problems.filter((p) => kinds.includes(p.kind)).map((p) => p.table)).size;
  const tile = (value, text, alarm) => make("div", `card ${value ? alarm : ""}`, make("b", "", number(value)), quiet(text));
  return make("div", "tiles",
    tile(count("blocked", "held back"), "Tables blocked or held back", "bad"),
    tile(count("crashed", "not built", "faulty", "failing", "stale"), "Tables failing or stale", "warn"),
    tile(sum(problems.map((problem) => problem.rows)), "Rows in quarantine", "warn"),
    tile(score(tables.flatMap(scoresOf)), `Health score, ${plural(period().length, "day")}`, ""));
}

function attention(problems) {
  const card = (problem) => make("article", `card problem ${tone(problem.kind)}`,
    make("div", "heading", pill(problem.kind), tableLink(problem.table),
      make("span", "quiet", problem.owners.join(", ") || NOBODY, problem.since && ` · since ${time(Date.parse(problem.since) / 1000)}`)),
    make("p", "", problem.summary),
    problem.checks.length > 0 && make("ul", "", problem.checks.slice(0, 5).map((text) => make("li", "", text)),
      problem.checks.length > 5 && make("li", "", `and ${problem.checks.length - 5} more`)),
    make("p", "next", make("b", "", "Next: "), withCode(problem.next)));
  const cards = make("div", "problems", problems.slice(0, CARDS).map(card));
  const showAll = (event) => (cards.append(...problems.slice(CARDS).map(card)), event.target.remove());
  const calm = facts.tables.some((table) => table.scores.length)
    ? "Nothing is blocked, stale, failing or in quarantine." : "No run is recorded yet. Start with `dq load` or `dq test`.";
  return section("attention", "Needs attention", problems.length ? cards : make("p", "card", withCode(calm)),
    problems.length > CARDS && make("button", { class: "more", onclick: showAll }, `Show all ${problems.length}`));
}

function tableLink(name) {
  const open = () => {
    const row = [...document.querySelectorAll("details")].find((details) => details.dataset.table === name);
    row.open = true;
    row.scrollIntoView();
  };
  return make("button", { onclick: open }, name);
}

function health(tables) {
  const scores = tables.flatMap(scoresOf);
  const points = period().map((day) => [day, ...totals(scores, [day])]).filter(([, , judged]) => judged).map(([day, passed, judged]) => ({
    x: (facts.first + day) * DAY,
    y: (100 * passed) / judged,
    text: `${dayDate(day)}: ${percent(passed, judged)}, ${number(passed)} of ${plural(judged, "result")}`,
  }));
  if (!points.length) return null;
  const bottom = Math.min(90, Math.floor(Math.min(...points.map((point) => point.y)) / 10) * 10);
  const row = (owner) => make("div", "owner",
    make("button", { onclick: () => ((ownerBox.value = owner ?? NOBODY), ownerBox.onchange()) }, owner ?? NOBODY),
    strip(tables.flatMap((table) => table.checks).filter((check) => check.owner === owner)),
    make("span", "score", score(scores.filter((each) => each.owner === owner))));
  return section("health", "Health over time", make("div", "split",
    make("div", "card", make("h3", "", "Health score"),
      plot(points, bottom, 100, (value) => `${value}%`, "The share of each day's check results that passed.")),
    make("div", "card", make("h3", "", "By owner"), [...new Set(scores.map((each) => each.owner))].sort().map(row))));
}

function volume(table) {
  const points = table.batches.filter(([at]) => at >= (facts.first + firstDay()) * DAY).map(([at, rows, low, high, blocked]) => ({
    x: at, y: rows, low, high,
    tone: blocked ? "bad" : rows < (low ?? 0) || rows > (high ?? rows) ? "warn" : "",
    text: `${time(at)}: ${plural(rows, "row")}${blocked ? ", blocked" : ""}; expected ` +
      (high === null ? `at least ${number(low ?? 1)}` : `${number(low ?? 1)} to ${number(high)}`),
  }));
  if (!points.length) return null;
  const most = Math.max(1, ...points.flatMap((p) => [p.y, p.low ?? 0]));
  // A far-off upper limit would flatten the line, so the band may run off the top.
  const needed = Math.max(2, most, ...points.map((p) => Math.min(p.high ?? 0, 2 * most)));
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(needed / 2)));
  const caption = `Rows in the last ${points.length === 1 ? "batch" : `${points.length} batches`}. The shaded band is what was expected; a red batch was blocked.`;
  return make("div", "", make("h3", "", "Volume"), plot(points, 0, Math.ceil(needed / step) * step, number, caption));
}

function checkRow(check) {
  const { failure } = check, columns = [...new Set(failure?.records.flat().map(([name]) => name))];
  const records = failure?.records.map((record) => columns.map((name) => new Map(record).get(name) ?? null));
  return make("div", "check",
    make("div", "", make("h4", "", check.label), check.threshold && quiet(`Expects ${check.threshold}.`), check.reason && quiet(`Why: ${check.reason}`)),
    pill(check.status ?? "not run"), strip([check]), make("span", "score quiet", { error: "must pass", warn: "warns" }[check.severity]),
    failure && failure.at >= (facts.first + firstDay()) * DAY && make("div", "wide",
      make("p", "next", make("b", "", `Last failed ${time(failure.at)}: `), failure.text), columns.length > 0 && grid(columns, records)));
}

function quarantine(table) {
  const command = (purpose, verb, rest) => make("li", "", `${purpose}: `, make("code", "", `dq quarantine ${verb} ${table.argument} ${rest}`));
  return make("div", "", make("h3", "", `${plural(table.open, "row")} in quarantine`),
    grid(["Reason", "Rows", "Oldest"], table.quarantine.map(([reason, rows, oldest]) => [reason, number(rows), time(oldest)])),
    make("ul", "next", command("Take them out to fix", "export", "rows.csv"), command("Load the fixed rows", "replay", "rows.csv"),
      command("Or give them up", "discard", '--reason "WHY"')));
}

function tableRow(table, problems) {
  const checks = checksOf(table), rank = (check) => -["warn", "quarantine", "error", "fail"].indexOf(check.status);
  const state = problems.find((problem) => problem.table === table.name)?.kind ?? (table.scores.length ? "healthy" : "not run");
  const fill = ({ target }) => target.children.length > 1 || target.append(make("div", "inside", // on first opening: it keeps a large report quick
    table.description && make("p", "", table.description), volume(table), table.open > 0 && quarantine(table),
    make("div", "", make("h3", "", plural(checks.length, "check")), [...checks].sort((a, b) => rank(a) - rank(b)).map(checkRow))));
  return make("details", { "data-table": table.name, ontoggle: fill }, make("summary", "",
    make("span", "", make("b", "", table.name), make("span", "quiet", `${table.kind} · ${table.owner ?? NOBODY}`)),
    pill(state), strip(checks), make("span", "score", score(isChosen(table.owner) ? table.scores : scoresOf(table)))));
}

function tableList(tables, problems) {
  const order = [...new Set([...problems.map((problem) => problem.table), ...tables.map((table) => table.name)])];
  const key = (kind, text) => make("span", "", make("span", "strip", make("i", kind)), text);
  return section("tables", "Tables",
    make("p", "legend quiet", "Worst result by day:", key("good", "passed"), key("warn", "warned or quarantined"), key("bad", "failed"), key("", "no run")),
    make("div", "card list", order.map((name) => tableRow(tables.find((table) => table.name === name), problems))));
}

function gaps(tables) {
  const advice = {
    "key test": "Repeated rows would go unnoticed. Add `unique` or `dq.grain`.",
    "freshness test": "A feed that stops would go unnoticed. Add `dq.freshness`.",
    owner: "Nobody in particular is told. Set `meta.owner`.",
    audit: "dbt publishes these before their blocking tests run. They need `dq.audit()`, and no `dq_audit: false`.",
  };
  const rows = Object.entries(advice).map(([gap, text]) => {
    const names = tables.filter((table) => isChosen(table.owner) && table.gaps.includes(gap)).map((table) => table.name);
    return names.length > 0 && make("div", "gap", make("h3", "", `No ${gap}`), make("p", "", names.join(", ")), quiet(withCode(text)));
  }).filter(Boolean);
  const none = make("p", "gap", "Every table has a key test and an owner, and every source a freshness test.");
  return section("gaps", "Gaps in the checks", make("div", "card list", rows.length ? rows : none));
}

function draw() {
  const problems = facts.problems.filter((problem) => ownersOf(problem).some(isChosen));
  const troubled = new Set(problems.map((problem) => problem.table));
  const tables = facts.tables.filter((table) => isChosen(table.owner) || checksOf(table).length || troubled.has(table.name));
  const parts = [tiles(problems, tables), attention(problems), health(tables), tableList(tables, problems), gaps(tables)];
  document.querySelector("main").replaceChildren(...parts.filter(Boolean));
}

const named = [...facts.tables, ...facts.tables.flatMap((table) => table.checks)].map((each) => each.owner);
const owners = [...new Set([...named, ...facts.problems.flatMap(ownersOf)].map((owner) => owner ?? NOBODY))].sort();
ownerBox.append(new Option("Everyone", ""), ...owners.map((owner) => new Option(owner, owner)));
document.getElementById("written").textContent = `Written ${time(facts.written)}. Times are UTC.`;
// The owner is kept in the address, so that a link opens on one team's tables.
ownerBox.onchange = () => {
  draw();
  if (location.protocol !== "about:") location.hash = new URLSearchParams({ owner: ownerBox.value });
};
periodBox.onchange = draw;
window.onhashchange = () => {
  const owner = new URLSearchParams(location.hash.slice(1)).get("owner");
  if (owner === ownerBox.value && document.querySelector("section")) return;
  ownerBox.value = owners.includes(owner) ? owner : "";
  draw();
};
window.onhashchange();
