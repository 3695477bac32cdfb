// The controls, and the drawing of the whole page.
const controls = Object.fromEntries(["search", "owner", "period"].map((id) => [id, document.getElementById(id)]));

function parts() {
  const tables = chosenTables();
  if (view.search && !tables.length) return [make("p", "card", `No table matches “${view.search}”.`)];
  const problems = chosenProblems();
  return [tiles(problems, tables), attention(problems, tables), health(tables), tableList(tables), gaps(tables)];
}

function draw() {
  for (const [name, control] of Object.entries(controls)) {
    if (control.value !== view[name]) control.value = view[name];
  }
  const chosen = [view.owner || "Everyone", `${date(periodStart())} to ${date(facts.written)}`];
  if (view.search) chosen.push(`tables that match “${view.search}”`);
  document.getElementById("chosen").textContent = chosen.join(" · ");
  document.querySelector("main").replaceChildren(...parts().filter(Boolean));
}

// An old link may name what is gone. The reader is told, lest everyone's tables be taken for one owner's.
function dropUnknownChoices() {
  const values = (control) => [...control.options].map((option) => option.value);
  const tables = ["", ...facts.tables.map((table) => table.name)];
  const known = { owner: values(controls.owner), period: values(controls.period), table: tables };
  const unknown = Object.keys(known).filter((name) => !known[name].includes(view[name]));
  const notices = unknown.map((name) => `This report has no ${name} “${view[name]}”.`);
  document.getElementById("unknown").textContent = notices.join(" ");
  for (const name of unknown) view[name] = DEFAULTS[name];
}

function openAddress() {
  readAddress();
  dropUnknownChoices();
  draw();
  goToTable();
}

function fillHeader() {
  const everyOwned = facts.tables.flatMap((table) => [table, ...table.checks]);
  const owners = [...new Set(everyOwned.map((each) => each.owner ?? NOBODY))].sort();
  controls.owner.append(new Option("Everyone", ""), ...owners.map((owner) => new Option(owner, owner)));

  const age = Date.now() / 1000 - facts.written;
  const isOld = age > 2 * DAY;
  document.getElementById("written").append(make("span", "",
    `Written ${time(facts.written)}`,
    isOld && [", ", make("b", "warn", ago(age))],
    ". Times are UTC.",
    facts.vars.length > 0 && [" Give each command the same ", code("--vars"), `: ${facts.vars.join(", ")}.`]));
}

for (const [name, control] of Object.entries(controls)) {
  control.addEventListener("input", () => {
    remember({ [name]: control.value });
    document.getElementById("unknown").textContent = "";
    draw();
  });
}
window.addEventListener("hashchange", openAddress);
fillHeader();
openAddress();
