// The cards beside the graph. Each is left out when it has nothing to say.

const LISTED = 8;

function card(title, items, after) {
  const shown = items.filter(Boolean);
  if (!shown.length) return null;
  const rest = shown.slice(LISTED);
  return el("section", { class: "card", "aria-label": title }, el("h2", {}, title), shown.slice(0, LISTED),
    rest.length > 0 && el("details", {}, el("summary", { "data-key": title }, `${rest.length} more`), rest), after);
}

const item = (left, right, ...below) =>
  el("div", { class: "item" },
    el("div", { class: "line" }, el("span", { class: "what" }, left), el("span", { class: "value" }, right)), below);
const note = (text) => text && el("p", { class: "note" }, text);
const bar = (share, kind) =>
  el("div", { class: `bar ${kind}` }, el("i", { style: `width:${Math.max(1, 100 * share || 0)}%` }));
const groups = (entries, key) => [...Map.groupBy(entries, key).values()];
const times = (count) => count > 1 && ` × ${count}`;
const soleClass = (platforms) => (platforms?.length > 1 ? "on-mixed" : platformClass(platforms?.[0]));

function operatorCard(op, job) {
  const fact = (name, value) => value != null && item(name, String(value));
  return card(op.name, [
    fact("Kind", op.kind),
    item("Runs on", [platformChip(op.platform), " ", op.channel]),
    fact("Rows", op.actual_rows == null ? "not counted" : whole(op.actual_rows)),
    fact("Estimated rows", estimate(op.estimated_rows)),
    fact("Rounds", op.rounds),
    fact("Stage", (job.stages ?? []).findIndex((stage) => stage.id === op.stage) + 1 || null),
    fact("Written at", op.origin),
    inPython(op) && note(whyPython(op)),
  ]);
}

// `limit` has the platforms that a task allows, and who said so. A context made by hand may have others.
function choiceCard(job, limit) {
  const options = [{ ...job, chosen: true }, ...(job.alternatives ?? [])].filter((one) => one.platforms?.length);
  const estimates = options.map((one) => one.estimated_ms).filter((ms) => ms != null);
  const isLimited = limit?.by && options.every((one) => one.platforms.every((name) => limit.names.includes(name)));
  return card("Why here", options.map((one) =>
    item([one.platforms.map(platformChip), one.chosen && el("b", {}, "chosen")],
      one.estimated_ms == null ? !one.chosen && "not possible alone" : `est. ${duration(one.estimated_ms)}`,
      one.estimated_ms != null && estimates.length > 1 && bar(one.estimated_ms / Math.max(...estimates), soleClass(one.platforms)),
      note(one.why_not))),
  isLimited
    ? note(`Limited to ${limit.names.map(platformName).join(" and ")} by ${limit.by}.`)
    : options.length === 1 && note("The context's wayang.core.platforms, or its plugins, offer no other platform."));
}

function stagesCard(job) {
  const stages = job.stages ?? [];
  const names = new Map(job.operators.map((op) => [op.id, op.name]));
  const longest = Math.max(...stages.map((stage) => stage.elapsed_ms ?? 0));
  // A stage's operators run as one, and its time includes starting their platforms.
  const title = ({ operators = [] }, index) =>
    `Stage ${index + 1}: ${names.get(operators.at(-1)) ?? "operators"}${operators.length > 1 ? ` and ${operators.length - 1} before it` : ""} `;
  return card("Time per stage", stages.map((stage, index) =>
    item([title(stage, index), (stage.platforms ?? []).map(platformChip)], stage.elapsed_ms ? duration(stage.elapsed_ms) : "unfinished",
      stages.length > 1 && bar(stage.elapsed_ms / longest, soleClass(stage.platforms)))));
}

function pythonCard(job) {
  const alike = groups(job.operators.filter(inPython), (op) => JSON.stringify([op.name, op.origin, whyPython(op)]));
  return card("Stayed in Python", alike.map(({ 0: op, length }) =>
    item([op.name, times(length)], el("code", {}, op.origin), note(whyPython(op)))));
}

// What a write may say of itself besides its rows, in the order shown: each field, and its words.
const SINK_DETAILS = {
  inserted: (rows) => `${whole(rows)} inserted`,
  updated: (rows) => `${whole(rows)} updated`,
  deleted: (rows) => `${whole(rows)} deleted`,
  versions_removed: (count) => `${counted(count, "version")} removed`,
  files_removed: (count) => `${counted(count, "file")} removed`,
  files_added: (count) => `${counted(count, "file")} added`,
  snapshot_id: (id) => `Snapshot ${id}`,
  version: (version) => `Version ${version}`,
};

function dataCard(job) {
  const target = (verb, entry) => [el("span", { class: "verb" }, verb), el("code", { title: entry.target }, shortTarget(entry.target))];
  const details = (sink) =>
    Object.entries(SINK_DETAILS).filter(([field]) => sink[field] != null).map(([field, words]) => words(sink[field])).join(" · ");
  const files = (reads) => {
    const [read, skipped] = ["files_read", "files_skipped"].map((field) => sum(reads.map((one) => one[field])));
    return [read > 0 && `${counted(read, "file")} read`, skipped > 0 && `${whole(skipped)} skipped`].filter(Boolean).join(", ");
  };
  return card("Data", [
    ...(job.sinks ?? []).map((sink) =>
      item(target("out", sink), sink.rows == null ? "not written" : counted(sink.rows, "row"), note(details(sink)))),
    ...groups(job.sources ?? [], (source) => source.target).map((reads) => item([target("in", reads[0]), times(reads.length)], files(reads))),
  ]);
}

function refreshCard(job) {
  const refreshed = (job.sinks ?? []).filter((sink) => sink.refresh);
  return card("Refresh", refreshed.map((sink) =>
    item([el("b", {}, sink.refresh), sink.refresh_method && ` by ${sink.refresh_method}`], sink.saved_ms > 0 && `about ${duration(sink.saved_ms)} saved`,
      refreshed.length > 1 && note(shortTarget(sink.target)),
      note(sink.refresh_reason && `because ${sink.refresh_reason}. ${sink.refresh_remedy ?? ""}`),
      note(`${whole(sink.files_read)} of ${counted(sink.files_total, "file")} read`))));
}

// The end of a long path tells more than its start; the whole is in the tooltip.
function shortTarget(target) {
  const parts = String(target).split("/");
  return String(target).length > 34 && parts.length > 3 ? `…/${parts.slice(parts.at(-1) ? -2 : -3).join("/")}` : target;
}

function checksCard(job) {
  const failedFirst = [...(job.checks ?? [])].sort((a, b) => Boolean(a.passed) - Boolean(b.passed));
  return card("Checks", failedFirst.map((check) =>
    item([el("span", { class: check.passed ? "mark good" : "mark bad" }, check.passed ? "✓" : "✕"), check.name],
      `${whole(check.failures ?? 0)} failing, ${check.max_failures === null ? "any" : whole(check.max_failures ?? 0)} allowed`,
      check.rows?.length > 0 && el("pre", {}, check.rows.map((row) => JSON.stringify(row)).join("\n")))));
}

function replansCard(job) {
  const words = (replan) =>
    typeof replan === "string" ? replan
      : replan.reason ?? Object.entries(replan).map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join(", ");
  return card("Planned again", (job.replans ?? []).map((replan) => note(words(replan))));
}

const jobCards = (job, limit) =>
  [checksCard(job), refreshCard(job), dataCard(job), choiceCard(job, limit), pythonCard(job), stagesCard(job), replansCard(job)];
