// The view of a list of jobs: a picker, and the picked job's headline, notices, plan and cards.

const STATUSES = ["planned", "running", "succeeded", "failed", "stopped", "skipped"];
const statusClass = (status) => (STATUSES.includes(status) ? status : "planned");
const statusOf = (job) => (job.running ? "running" : job.status);
const statusBadge = (status, words = status) => el("span", { class: `status ${statusClass(status)}` }, words);
const notice = (kind, title, ...body) =>
  el("div", { class: `notice ${kind}` }, el("b", {}, title), el("div", {}, body));

// The Airflow tab frames the jobs with its task. `frame` has:
//   top: what stands above them; cards: what follows a job's own; opensOn: the job shown first;
//   name: a job's name that says nothing new; failure(job): the notice for a job's error;
//   limit: who limited the platforms.
// `choice` holds what the reader picked, so that it outlasts a redraw.
function drawJobs(root, jobs, frame = {}, choice = {}) {
  if (!jobs.length) return redraw(root, message("No job", "There is no explanation to draw."));
  const failed = jobs.findIndex((job) => job.status === "failed");
  const index = jobs[choice.job] ? choice.job : frame.opensOn ?? (failed >= 0 ? failed : jobs.length - 1);
  if (index !== choice.shown) Object.assign(choice, { shown: index, plan: {} });
  const job = { operators: [], platforms: [], ...jobs[index] };
  const again = (changes) => drawJobs(root, jobs, frame, Object.assign(choice, changes));
  const detail = el("div", { class: "detail", "aria-live": "polite" });
  const plan = planView(job, choice.plan, (op) => detail.replaceChildren(op ? operatorCard(op, job) : ""), again);
  const names = jobNames(jobs, frame.name);
  redraw(root,
    frame.top,
    jobs.length > 1 && jobPicker(jobs, names, index, (picked) => again({ job: picked })),
    (jobs.length > 1 || !frame.top) && jobHeadline(job, jobs.length > 1 ? names[index] : job.job, frame.top ? "h2" : "h1"),
    job.error && (frame.failure ?? failure)(jobs[index]),
    (job.warnings ?? []).map((warning) => notice("warn", "Warning", warning)),
    el("div", { class: "columns" }, plan.element, el("aside", {}, detail, jobCards(job, frame.limit), frame.cards)));
  plan.placed();
  const picked = root.querySelector("nav [aria-pressed=true]");
  if (picked) picked.parentNode.scrollTop = picked.offsetTop - picked.offsetHeight;
}

// Keeps the keyboard's focus, and what the reader unfolded.
function redraw(root, ...children) {
  const focused = document.activeElement?.dataset?.key;
  const unfolded = [...root.querySelectorAll("details[open] > summary")].map((one) => one.dataset.key);
  root.replaceChildren(el("div", {}, children));
  for (const one of root.querySelectorAll("[data-key]")) {
    if (unfolded.includes(one.dataset.key)) one.parentNode.open = true;
    if (one.dataset.key === focused) one.focus({ preventScroll: true });
  }
}

const message = (title, text) => el("div", { class: "empty" }, el("h2", {}, title), el("p", {}, text));

// A job with no name of its own goes by what it writes, or else by its last operator.
function jobNames(jobs, common) {
  return jobs.map((job) => {
    if (job.job !== common && jobs.filter((other) => other.job === job.job).length === 1) return job.job;
    const does = job.sinks?.length ? shortTarget(job.sinks[0].target) : job.operators?.at(-1)?.name ?? "Not planned";
    return job.job === common ? does : `${job.job}: ${does}`;
  });
}

function jobPicker(jobs, names, index, pick) {
  return withArrowKeys(el("nav", { "aria-label": "Jobs" }, jobs.map((job, position) => {
    const [status, rows] = [statusOf(job), rowsWritten([job])];
    return el("button", {
      "aria-pressed": String(position === index),
      "data-key": `job ${position}`,
      tabindex: position === index ? 0 : -1,
      click: () => pick(position),
    },
    el("i", { class: `dot ${statusClass(status)}` }), names[position],
    el("span", { class: "expected" }, status === "succeeded" ? rows != null && counted(rows, "row") : status));
  })), "button");
}

const headline = (kind, title, figures) =>
  el("header", { class: kind }, el("div", { class: "title" }, title),
    el("div", { class: "figures" }, figures.map(([name, value, words]) =>
      value != null && el("div", { class: "figure" }, el("b", {}, words(value)), " ", name))));

const jobHeadline = (job, name, tag) =>
  headline("job", [el(tag, {}, name), statusBadge(statusOf(job)), job.platforms.map(platformChip)],
    [["rows written", rowsWritten([job]), whole], ...jobTimes(job)]);

const jobTimes = (job) => [
  [job.running ? "so far" : "elapsed", job.elapsed_ms, duration],
  ["estimated", job.estimated_ms, duration],
  ["planning", job.planning_ms, duration],
];

const failure = (job) => notice("bad", ["Failed", whereItFailed(job)], el("pre", {}, job.error));

function whereItFailed(job) {
  const op = job?.operators?.find((one) => one.id === job.failed_operator);
  return op && [` in “${op.name}”`, atLine(op.origin)];
}

const atLine = (place) => place && [" at ", el("code", {}, place)];
