// What the reader has chosen. It is kept in the address, so that a link opens on the same view.
const facts = JSON.parse(document.getElementById("facts").textContent);
const DEFAULTS = { owner: "", period: "30", search: "", table: "" };
const view = { ...DEFAULTS };

function address(changes) {
  const chosen = Object.entries({ ...view, ...changes }).filter(([name, value]) => value !== DEFAULTS[name]);
  return `#${new URLSearchParams(chosen)}`;
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name in DEFAULTS) view[name] = given.get(name) ?? DEFAULTS[name];
}

// `isStep` says that the Back button should return to the view before.
function remember(changes, isStep = false) {
  Object.assign(view, changes);
  try {
    history[isStep ? "pushState" : "replaceState"](null, "", address());
  } catch {
    // A mail program's preview has no address.
  }
}

function link(changes, text) {
  const follow = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    remember(changes, true);
    draw();
    if (changes.table) goToTable();
    else moveFocus(document.getElementById("owner"));
  };
  return make("a", { href: address(changes), onclick: follow }, text);
}

const isChosen = (owner) => !view.owner || (owner ?? NOBODY) === view.owner;
const ownsAll = (table) => isChosen(table.owner);
const checksOf = (table) => table.checks.filter((check) => ownsAll(table) || isChosen(check.owner));
const scoresOf = (table) => table.scores.filter((score) => isChosen(score.owner));

function isFound(table) {
  const ofChecks = table.checks.flatMap((check) => [check.label, check.owner, check.guard?.via]);
  const ofBatches = table.batches.flatMap((batch) => [batch.id, ...batch.files]);
  const text = [table.name, table.owner, table.description, ...ofChecks, ...ofBatches].join(" ").toLowerCase();
  return view.search.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function chosenProblems() {
  const found = new Set(facts.tables.filter(isFound).map((table) => table.name));
  return facts.problems.filter((problem) => found.has(problem.table) && problem.concerns.some(isChosen));
}

function chosenTables() {
  return facts.tables.filter((table) => isFound(table) && (ownsAll(table) || checksOf(table).length > 0));
}
