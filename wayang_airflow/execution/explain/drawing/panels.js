// The cards beside the graph. Each is left out when it has nothing to say.

const LISTED = 8;

function card(title, items, after) {
  const shown = items.filter(Boolean);
  if (!shown.length) return null;
  const rest = shown.slice(LISTED);
  return el("section", { class: "card", "aria-label": title }, el("h2", {}, title), shown.slice(0, LISTED),
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), rest), after);
}

const item = (left, right, ...below) =>
  el("div", { class: "item" },
    el("div", { class: "line" }, el("span", { class: "what" }, left), el("span", { class: "value" }, right)), below);
const note = (text) => text && el("p", { class: "note" }, text);
const bar = (share, kind) =>
  el("div", { class: `bar ${kind}` }, el("i", { style: `width:${Math.max(1, 100 * share || 0)}%` }));
const soleClass = (platforms) => (platforms?.length > 1 ? "on-mixed" : platformClass(platforms?.[0]));

function operatorCard(op) {
  const fact = (name, value) => value != null && item(name, String(value));
  return card(op.name, [
    fact("Kind", op.kind),
    item("Runs on", [platformChip(op.platform), " ", op.channel]),
    fact("Rows", op.actual_rows == null ? "not counted" : whole(op.actual_rows)),
    fact("Estimated rows", estimate(op.estimated_rows)),
    fact("Rounds", op.rounds),
    fact("Stage", op.stage),
    fact("Written at", op.origin),
    inPython(op) && note(whyPython(op)),
  ]);
}

function choiceCard(job) {
  const options = [{ ...job, chosen: true }, ...(job.alternatives ?? [])].filter((one) => one.platforms?.length);
  const estimates = options.map((one) => one.estimated_ms).filter((ms) => ms != null);
  return card("Why here", options.map((one) =>
    item([one.platforms.map(platformChip), one.chosen && el("b", {}, "chosen")],
      one.estimated_ms == null ? !one.chosen && "not possible alone" : `est. ${duration(one.estimated_ms)}`,
      one.estimated_ms != null && estimates.length > 1 && bar(one.estimated_ms / Math.max(...estimates), soleClass(one.platforms)),
      note(one.why_not))),
  options.length === 1 && note("Nothing else was allowed or available."));
}

function stagesCard(job) {
  const stages = job.stages ?? [];
  const names = new Map(job.operators.map((op) => [op.id, op.name]));
  const longest = Math.max(...stages.map((stage) => stage.elapsed_ms ?? 0));
  // A stage's operators run as one, and its time includes starting their platforms.
  const title = ({ id, operators = [] }) =>
    `${id}. ${operators.length > 1 ? `${operators.length} operators, up to ` : ""}${names.get(operators.at(-1)) ?? "Stage"} `;
  return card("Time per stage", stages.map((stage) =>
    item([title(stage), (stage.platforms ?? []).map(platformChip)], stage.elapsed_ms ? duration(stage.elapsed_ms) : "unfinished",
      stages.length > 1 && bar(stage.elapsed_ms / longest, soleClass(stage.platforms)))));
}

function pythonCard(job) {
  const alike = new Map();
  for (const op of job.operators.filter(inPython)) {
    const key = JSON.stringify([op.name, op.origin, whyPython(op)]);
    alike.set(key, { op, times: 1 + (alike.get(key)?.times ?? 0) });
  }
  return card("Stayed in Python", [...alike.values()].map(({ op, times }) =>
    item(times > 1 ? `${op.name} × ${times}` : op.name, el("code", {}, op.origin), note(whyPython(op)))));
}

function dataCard(job) {
  const files = ({ files_read: read, files_skipped: skipped }) =>
    [read > 0 && `${counted(read, "file")} read`, skipped > 0 && `${whole(skipped)} skipped`].filter(Boolean).join(", ");
  const target = (verb, entry) => [el("span", { class: "verb" }, verb), el("code", { title: entry.target }, shortTarget(entry.target))];
  return card("Data", [
    ...(job.sources ?? []).map((source) => item(target("in", source), files(source))),
    ...(job.sinks ?? []).map((sink) =>
      item(target("out", sink), sink.rows == null ? "not written" : counted(sink.rows, "row"),
        sink.snapshot_id != null && note(`Snapshot ${sink.snapshot_id}`))),
  ]);
}

// The end of a long path tells more than its start; the whole is in the tooltip.
function shortTarget(target) {
  const parts = String(target).split("/");
  return String(target).length > 34 && parts.length > 3 ? `…/${parts.slice(parts.at(-1) ? -2 : -3).join("/")}` : target;
}

function checksCard(job) {
  return card("Checks", (job.checks ?? []).map((check) =>
    item([el("span", { class: check.passed ? "mark good" : "mark bad" }, check.passed ? "✓" : "✕"), check.name],
      `${whole(check.failures ?? 0)} failing, ${whole(check.max_failures ?? 0)} allowed`,
      check.rows?.length > 0 && el("pre", {}, check.rows.map((row) => JSON.stringify(row)).join("\n")))));
}

function replansCard(job) {
  const words = (replan) =>
    typeof replan === "string" ? replan
      : replan.reason ?? Object.entries(replan).map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join(", ");
  return card("Planned again", (job.replans ?? []).map((replan) => note(words(replan))));
}

const jobCards = (job) =>
  [choiceCard, checksCard, dataCard, pythonCard, stagesCard, replansCard].map((make) => make(job));
