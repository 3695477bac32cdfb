// The list of tables, each of which opens.
const IDLE_AFTER = 7 * DAY;
const openTables = new Set();

// A table has one state, whichever owner is looking at it.
function stateOf(table) {
  const problem = facts.problems.find((each) => each.table === table.name);
  if (problem) return problem.kind;
  if (!table.last) return "not run";
  if (facts.written - table.last.at > IDLE_AFTER) return "idle";
  return table.scores.length ? "healthy" : "built";
}

// A table fails on each day that it stays blocked, though tests of its old rows may pass.
function seriesOf(table) {
  const series = [table, ...table.checks];
  const block = facts.problems.find((each) => each.table === table.name && BLOCKS.includes(each.kind));
  if (!block) return series;
  const blockedDays = Math.max(0, facts.today - Math.floor(Date.parse(block.since) / 1000 / DAY)) + 1;
  return [...series, { days: String(rank("fail")).repeat(blockedDays) }];
}

// Tests that pass on rows which no longer change earn no score.
function tableScore(table) {
  return ["silent", "idle"].includes(stateOf(table)) ? NO_SCORE : percent(totals(table.scores));
}

function inside(table) {
  const days = part("days", "Worst result by day", readableStrip(seriesOf(table)));
  const own = make("p", "permalink quiet", link({ table: table.name }, "Link to this table and period"));
  const description = table.description && make("p", "", table.description);
  const arrivals = [volume(table), quarantine(table), batches(table)];
  return make("div", "inside", description, days, arrivals, checks(table), own);
}

function tableRow(table) {
  const last = table.last && ` · last ${table.last.what} ${ago(facts.written - table.last.at)}`;
  const about = make("span", "quiet", `${table.kind} · ${table.owner ?? NOBODY}`, last);
  const summary = make("summary", "",
    make("span", "", make("b", "", table.name), " ", about),
    pill(stateOf(table)),
    strip(seriesOf(table)),
    make("span", "score", tableScore(table)));
  const row = make("details", { "data-table": table.name }, summary);
  // The inside is drawn when it is first opened, which keeps a large report quick.
  const fill = () => {
    if (row.children.length === 1) row.append(inside(table));
  };
  row.open = openTables.has(table.name) || view.table === table.name;
  if (row.open) fill();
  summary.addEventListener("click", () => {
    const opens = !row.open;
    fill();
    openTables[opens ? "add" : "delete"](table.name);
    remember({ table: opens ? table.name : "" });
  });
  return row;
}

function goToTable() {
  const row = [...document.querySelectorAll("details")].find((each) => each.dataset.table === view.table);
  if (row) moveFocus(row.firstChild);
}

function tableList(tables) {
  const firstProblem = (table) => {
    const place = facts.problems.findIndex((problem) => problem.table === table.name);
    return place < 0 ? facts.problems.length : place;
  };
  const worstFirst = [...tables].sort((a, b) => firstProblem(a) - firstProblem(b));
  const meanings = { good: "passed", warn: "warned or quarantined", bad: "failed or blocked", none: "no run" };
  const key = ([kind, text]) => make("span", "", make("span", "strip", make("i", kind)), text);
  return section("tables", "Tables",
    make("p", "legend quiet", "Worst result by day:", Object.entries(meanings).map(key)),
    make("div", "card list", worstFirst.map(tableRow)));
}
