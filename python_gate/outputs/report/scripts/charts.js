// Strips and line charts. The pointer and the arrow keys read out the same values.

// Makes `node` step through `points`, each with a `text` and an `x` from 0 to 1. `mark` gets the one that is read.
function readable(node, points, readout, mark) {
  const resting = readout.textContent;
  let current = points.length - 1;
  const read = (place) => {
    current = Math.max(0, Math.min(points.length - 1, place));
    readout.textContent = points[current].text;
    mark(points[current]);
  };
  const rest = () => {
    readout.textContent = resting;
    mark(null);
  };
  const point = (event) => {
    const box = node.getBoundingClientRect();
    const distances = points.map(({ x }) => Math.abs(x - (event.clientX - box.left) / box.width));
    read(distances.lastIndexOf(Math.min(...distances)));
  };
  const press = (event) => {
    const places = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: points.length - 1 };
    if (!(event.key in places) || event.altKey || event.metaKey) return;
    event.preventDefault();
    read(places[event.key]);
  };
  node.tabIndex = 0;
  readout.setAttribute("aria-live", "polite");
  node.addEventListener("pointermove", point);
  node.addEventListener("pointerdown", point);
  node.addEventListener("keydown", press);
  node.addEventListener("focus", () => read(current));
  node.addEventListener("blur", rest);
  node.addEventListener("mouseleave", rest);
}

// One mark for each day, or for several days of a long period, in the colour of the worst result.
function strip(series) {
  const marks = bins().map((days) => {
    const status = worstStatus(series, days);
    return make("i", { class: tone(status), title: `${binName(days)}: ${status}` });
  });
  const troubled = marks.filter((mark) => mark.matches(".warn, .bad")).map((mark) => mark.title);
  const calm = marks.some((mark) => mark.matches(".good")) ? "No failure" : "No result";
  return make("span", { class: "strip", role: "img", "aria-label": troubled.join("; ") || calm }, marks);
}

function readableStrip(series) {
  const node = strip(series);
  const marks = [...node.children];
  const points = marks.map((mark, place) => ({ mark, text: mark.title, x: (place + 0.5) / marks.length }));
  const readout = make("span", "readout quiet");
  readable(node, points, readout, (point) => {
    for (const mark of marks) mark.classList.toggle("read", mark === point?.mark);
  });
  return make("div", "", node, readout);
}

// A point is {x, y, text, tone, low, high}, with x from 0 to 1. Where y is null there was no run, and the line breaks.
function drawing(points, { bottom, top, name }, readout) {
  const across = (x) => (100 * x).toFixed(2);
  const down = (y) => (100 - (100 * (Math.min(y, top) - bottom)) / (top - bottom)).toFixed(2);
  const path = (kind, steps) => make("path", { class: kind, d: steps.join("") });
  const halfway = (point, neighbour) => across((point.x + (neighbour ?? point).x) / 2);

  const band = points.map((point, place) => {
    if (!(point.low > 1 || point.high)) return "";
    const left = halfway(point, points[place - 1]);
    const right = halfway(point, points[place + 1]);
    return `M${left} ${down(point.low ?? 0)}H${right}V${down(point.high ?? top)}H${left}Z`;
  });
  const line = points.map((point, place) => {
    if (point.y === null) return "";
    const to = `${across(point.x)} ${down(point.y)}`;
    return place > 0 && points[place - 1].y !== null ? `L${to}` : `M${to}h0.001`;
  });
  const dots = (kind) => {
    const own = points.filter((point) => point.y !== null && (point.tone ?? "") === kind);
    return path(`dots ${kind}`, own.map((point) => `M${across(point.x)} ${down(point.y)}h0.001`));
  };
  const cursor = path("cursor", []);

  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  const layers = [path("grid", ["M0 0H100M0 50H100M0 100H100"]), path("band", band), cursor, path("line", line)];
  const marked = [points.length <= 45 && dots(""), dots("none"), dots("warn"), dots("bad")];
  const label = `${name}. The left and right arrow keys read its values.`;
  const node = make("div", { class: "drawing", role: "img", "aria-label": label }, make("svg", frame, layers, marked));
  readable(node, points, readout, (point) => cursor.setAttribute("d", point ? `M${across(point.x)} 0V100` : ""));
  return node;
}

// A drawing with its axes. It always spans the whole period, so that silence takes up room.
function chart(points, scale, format, caption) {
  const readout = make("figcaption", "", caption);
  const axis = (name, labels) => make("div", `axis quiet ${name}`, labels.map((label) => make("span", "", label)));
  const values = axis("y", [scale.top, (scale.top + scale.bottom) / 2, scale.bottom].map(format));
  const ends = axis("x", [date(periodStart()), date(facts.written)]);
  return make("figure", "", make("div", "plot", values, drawing(points, scale, readout), ends), readout);
}
