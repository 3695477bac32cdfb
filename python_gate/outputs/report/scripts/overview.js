// The parts above and below the tables: the tiles, what needs attention, the scores and the gaps.
const SHOWN_PROBLEMS = 12;
const SHOWN_FINDINGS = 5;
const FAILURES = ["crashed", "not built", "faulty", "failing", "stale", "silent"];

function tiles(problems, tables) {
  const count = (kinds) => {
    const names = problems.filter((problem) => kinds.includes(problem.kind)).map((problem) => problem.table);
    return new Set(names).size;
  };
  const tile = (value, text, alarm) => {
    return make("div", `card ${value ? alarm : ""}`, make("b", "", number(value)), quiet(text));
  };
  const days = plural(Math.min(periodLength(), facts.wholeDays), "day");
  return make("div", "tiles",
    tile(count(BLOCKS), "Tables blocked or held back", "bad"),
    tile(count(FAILURES), "Tables failing, stale or silent", "warn"),
    tile(sum(problems.map((problem) => problem.rows)), "Rows in quarantine", "warn"),
    tile(percent(totals(tables.flatMap(scoresOf))), `Health score, ${days}`, ""));
}

function problemCard(problem) {
  const name = link({ table: problem.table }, problem.table);
  const owners = problem.owners.join(", ") || NOBODY;
  const since = problem.since && ` · since ${time(Date.parse(problem.since) / 1000)}`;
  const findings = problem.checks.slice(0, SHOWN_FINDINGS);
  if (problem.checks.length > SHOWN_FINDINGS) findings.push(`and ${problem.checks.length - SHOWN_FINDINGS} more`);
  return make("article", `card problem ${tone(problem.kind)}`,
    make("div", "heading", pill(problem.kind), name, make("span", "quiet", owners, since)),
    make("p", "", problem.kind === "faulty" ? withCode(problem.summary) : problem.summary),
    findings.length > 0 && make("ul", "", findings.map((text) => make("li", "", text))),
    make("p", "next", make("b", "", "Next: "), withCode(problem.next)));
}

function calmWords(tables) {
  if (!facts.tables.some((table) => table.last)) return "No run is recorded yet. Start with `dq load` or `dq test`.";
  const calm = "Nothing is blocked, stale, failing or in quarantine.";
  const idle = tables.filter((table) => ["idle", "not run"].includes(stateOf(table)));
  return idle.length ? `${calm} But ${plural(idle.length, "table has", "tables have")} had no recent run.` : calm;
}

function attention(problems, tables) {
  const cards = folded("problems", problems.map(problemCard), (place) => place < SHOWN_PROBLEMS);
  const calm = make("p", "card", withCode(calmWords(tables)));
  return section("attention", "Needs attention", problems.length ? cards : calm);
}

// A point for each of `spans`, which are lists of days.
function scorePoints(scores, spans) {
  return spans.map((days, place) => {
    const total = totals(scores, days);
    const x = place / (spans.length - 1);
    if (!total.judged) return { x, y: null, text: `${binName(days)}: ${silence(days)}` };
    const counts = `${number(total.passed)} of ${plural(total.judged, "result")}`;
    return { x, y: (100 * total.passed) / total.judged, text: `${binName(days)}: ${percent(total)}, ${counts}` };
  });
}

function scoreScale(points, name) {
  const lowest = Math.min(90, ...points.map((point) => point.y ?? 100));
  return { bottom: Math.floor(lowest / 10) * 10, top: 100, name };
}

function changeWords(scores) {
  const now = totals(scores);
  const before = totals(scores, period(1));
  if (!now.judged) return "No result in this period";
  if (!before.judged) return "No earlier period to compare";
  const change = Math.round(1000 * (now.passed / now.judged - before.passed / before.judged)) / 10;
  if (!change) return "As in the period before";
  return `${change > 0 ? "Up" : "Down"} from ${percent(before)} in the period before`;
}

// A table that has stopped has no results, so the score alone would look well.
function ownersTroubles(owner) {
  const isTrouble = (problem) => [...BLOCKS, ...FAILURES].includes(problem.kind);
  const isOwners = (problem) => (problem.owners.length ? problem.owners : [NOBODY]).includes(owner);
  const names = new Set(facts.problems.filter(isTrouble).filter(isOwners).map((problem) => problem.table));
  return names.size > 0 && make("p", "", make("b", "", `${plural(names.size, "table needs", "tables need")} attention`));
}

function ownerCards(scores) {
  const trends = [...new Set(scores.map((score) => score.owner ?? NOBODY))].sort().map((owner) => {
    const own = scores.filter((score) => (score.owner ?? NOBODY) === owner);
    return { owner, own, points: scorePoints(own, bins()) };
  });
  const everyPoint = trends.flatMap((trend) => trend.points); // one scale, so that the lines can be compared
  return trends.map(({ owner, own, points }) => {
    const readout = make("span", "readout quiet", changeWords(own));
    return make("div", "card owner",
      make("div", "heading", link({ owner, table: "" }, owner), make("span", "score", percent(totals(own)))),
      drawing(points, scoreScale(everyPoint, `Health score of ${owner}`), readout),
      readout,
      ownersTroubles(owner));
  });
}

function health(tables) {
  const scores = tables.flatMap(scoresOf);
  const points = scorePoints(scores, period().map((day) => [day]));
  const caption = "The share of each day's check results that passed. A day with no run is blank.";
  const wasPruned = facts.wholeDays < periodLength();
  return section("health", "Health over time",
    part("card", "Health score",
      chart(points, scoreScale(points, "Health score"), (value) => `${value}%`, caption),
      wasPruned && quiet(`The days before ${date(dayStart(facts.wholeDays - 1))} were pruned, and have no score.`)),
    make("div", "owners", ownerCards(scores)));
}

const GAP_ADVICE = {
  "key test": "Repeated rows would go unnoticed. Add `unique` or `dq.grain`.",
  "freshness test": "A feed that stops would be noticed late, if at all. Add `dq.freshness`.",
  owner: "Nobody in particular is told. Set `meta.owner`.",
  audit: "dbt publishes these before their blocking tests run. They need `dq.audit()`, and no `dq_audit: false`.",
};

function gaps(tables) {
  const own = tables.filter(ownsAll);
  if (!own.length) return null;
  const rows = Object.entries(GAP_ADVICE).flatMap(([gap, advice]) => {
    const names = own.filter((table) => table.gaps.includes(gap)).map((table) => table.name);
    return names.length ? [part("gap", `No ${gap}`, make("p", "", names.join(", ")), quiet(withCode(advice)))] : [];
  });
  const none = make("p", "gap", "Every table has a key test and an owner, and every source a freshness test.");
  return section("gaps", "Gaps in the checks", make("div", "card list", rows.length ? rows : none));
}
