// What came into a source: its volume, its batches and its quarantine.
const SHOWN_BATCHES = 5;
const FATES = ["", "blocked", "undone"]; // by the last number of a volume

function volumePoint([at, rows, low, high, fateNumber]) {
  const fate = FATES[fateNumber];
  const isUnusual = rows < (low ?? 0) || rows > (high ?? rows);
  const expected = high === null ? `at least ${number(low ?? 1)}` : `${number(low ?? 1)} to ${number(high)}`;
  const point = { x: (at - periodStart()) / (facts.written - periodStart()), y: rows, low, high };
  point.text = `${time(at)}: ${plural(rows, "row")}${fate && `, ${fate}`}; expected ${expected}`;
  if (fate) point.tone = tone(fate);
  else if (isUnusual) point.tone = "warn";
  return point;
}

function volumeScale(points) {
  const most = Math.max(2, ...points.flatMap((point) => [point.y, point.low ?? 0]));
  // A far-off upper limit would flatten the line, so the band may run off the top.
  const needed = Math.max(most, ...points.map((point) => Math.min(point.high ?? 0, 2 * most)));
  const step = 2 * 10 ** Math.floor(Math.log10(needed / 2));
  return { bottom: 0, top: Math.ceil(needed / step) * step, name: "Rows in each batch" };
}

function volume(table) {
  if (!table.volumes.length) return null;
  const points = table.volumes.filter(([at]) => at >= periodStart()).map(volumePoint);
  if (!points.length) return part("volume", "Volume", quiet("No batch came in this period."));
  const caption = `Rows in the last ${plural(points.length, "batch", "batches")}. ` +
    "The shaded band is what was expected. A red batch was blocked, and a grey one undone.";
  return part("volume", "Volume", chart(points, volumeScale(points), number, caption));
}

function batchRow(batch) {
  const id = make("h4", "", batch.id ?? "No id");
  const counts = Object.entries(batch.counts).map(([what, rows]) => `${number(rows)} ${what}`).join(", ");
  const unnamed = batch.fileCount - batch.files.length;
  const files = batch.files.join(", ") + (unnamed ? ` and ${number(unnamed)} more` : "");
  const about = [batch.isReplay && "A replay", counts, files].filter(Boolean).join(" · ");
  return make("div", "batch",
    make("div", "heading", pill(batch.verdict), id, make("span", "quiet", time(batch.at))),
    about && quiet(about),
    batch.reasons.map((reason) => evidence(make("b", tone(reason.status), `${reason.status}:`), reason)),
    batch.undo ? quiet("To undo it: ", code(batch.undo)) : quiet(batch.note));
}

function batches(table) {
  if (!table.batches.length) return null;
  const newestBlocked = table.batches.findIndex((batch) => batch.verdict === "blocked");
  const isShown = (place) => place < SHOWN_BATCHES || place === newestBlocked;
  const isPartial = table.batches.length < table.batchCount;
  const limit = `The newest of each verdict: ${table.batches.length} of ${number(table.batchCount)}. For all: `;
  return part("batches", "Batches",
    isPartial && quiet(limit, code(table.listBatches)),
    folded("", table.batches.map(batchRow), isShown));
}

function quarantine({ quarantine: open }) {
  if (!open) return null;
  const reasons = open.reasons.map(([reason, rows, oldest]) => [reason, number(rows), time(oldest)]);
  const otherReasons = open.reasonCount - reasons.length;
  const otherRows = open.rows - sum(open.reasons.map(([, rows]) => rows));
  const others = `And ${plural(otherReasons, "more reason")}, with ${plural(otherRows, "row")}. For all: `;
  const step = (purpose, command) => make("li", "", `${purpose}: `, code(command));
  return part("quarantine", `${plural(open.rows, "row")} in quarantine`,
    grid(["Reason", "Rows", "Oldest"], reasons),
    otherReasons > 0 && quiet(others, code(open.list)),
    make("ul", "next",
      step("Take them out to fix", open.export),
      step("Load the fixed rows", open.replay),
      step("Or give them up", open.discard)));
}
