// Every value reaches the page as a text node or an attribute of `make`, never as markup.

// `attributes` is an object, or just the class. Children that are false, null or empty are left out.
function make(tag, attributes, ...children) {
  const isDrawn = tag === "svg" || tag === "path";
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const named = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const pill = (status) => make("span", `pill ${tone(status)}`, status);
const quiet = (...text) => make("p", "quiet", text);
const code = (text) => make("code", "", text);
const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? code(part) : part));
const section = (id, title, ...content) => make("section", { id }, make("h2", "", title), content);
const part = (name, title, ...content) => make("div", name, make("h3", "", title), content);

function grid(header, rows) {
  const cell = (value) => (value === null ? make("td", "quiet", "null") : make("td", "", value));
  const head = make("tr", "", header.map((name) => make("th", { scope: "col" }, name)));
  const body = rows.map((row) => make("tr", "", row.map(cell)));
  return make("div", "scroll", make("table", "", head, body));
}

// What a check found, and its failing records.
function evidence(heading, { text, columns, records }) {
  return make("div", "evidence", make("p", "", heading, " ", text), columns.length > 0 && grid(columns, records));
}

// The browser scrolls only as far as it must, and may leave the heading of what was reached at the very bottom.
function moveFocus(node) {
  node.focus({ preventScroll: true });
  node.scrollIntoView({ block: "start" });
}

// A list whose later items wait behind a button on a screen. Paper gets them all.
function folded(name, items, isShown) {
  const hidden = items.filter((item, place) => !isShown(place));
  for (const item of hidden) item.classList.add("folded");
  const unfold = (event) => {
    for (const item of hidden) item.classList.remove("folded");
    hidden[0].tabIndex = -1;
    moveFocus(hidden[0]);
    event.currentTarget.remove();
  };
  const button = make("button", { class: "more", onclick: unfold }, `Show all ${items.length}`);
  return [make("div", name, items), hidden.length > 0 && button];
}
