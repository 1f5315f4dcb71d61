// The whole view: a job's headline, what went wrong, its graph and its cards.

// `extras` come from the Airflow tab: `notices` go under the headline, `cards` after the job's own.
// `choice` holds what the reader picked, so that it outlasts a redraw.
function drawJobs(root, jobs, extras = {}, choice = {}) {
  if (!jobs.length) return drawMessage(root, "No job", "There is no explanation to draw.");
  const failed = jobs.findIndex((job) => job.status === "failed");
  const index = jobs[choice.job] ? choice.job : failed >= 0 ? failed : jobs.length - 1;
  const job = { operators: [], platforms: [], ...jobs[index] };
  const detail = el("div", { class: "detail" });
  const select = (op) => {
    choice.operator = op?.id;
    detail.replaceChildren(...(op ? [operatorCard(op)] : []));
    for (const node of root.querySelectorAll(".node")) {
      node.setAttribute("aria-pressed", String(node.dataset.id === String(op?.id)));
    }
  };
  const pick = (picked) => drawJobs(root, jobs, extras, Object.assign(choice, { job: picked, operator: null }));
  const scrolled = root.querySelector(".canvas")?.scrollLeft;
  const graph = job.operators.length > 0 && drawGraph(job, (op) => select(op.id === choice.operator ? null : op));
  const canvas = el("div", { class: "canvas" }, graph || note("This job has no plan to draw."));
  root.replaceChildren(el("div", {},
    jobs.length > 1 && jobPicker(jobs, index, pick),
    headline(job),
    failure(job),
    extras.notices,
    (job.warnings ?? []).map((warning) => notice("warn", "Warning", warning)),
    el("div", { class: "columns" }, canvas, el("aside", {}, detail, jobCards(job), extras.cards))));
  if (graph) fitToWidth(canvas, graph, choice, scrolled);
  select(job.operators.find((op) => op.id === choice.operator));
}

// A wide graph is shrunk to be seen whole. Where that makes it too small to read, a click enlarges it.
function fitToWidth(canvas, graph, choice, scrolled) {
  const [READABLE, LEGIBLE] = [0.7, 0.45];
  const width = parseFloat(graph.style.width);
  const toggle = el("button", { class: "zoom", click: () => show(!choice.enlarged, graph.querySelector(".failed")) });
  const fit = () => {
    const scale = Math.min(1, canvas.clientWidth / width) || 1;
    const zoom = choice.enlarged && scale < READABLE ? 1 : scale;
    graph.style.setProperty("--zoom", zoom);
    graph.classList.toggle("overview", zoom < LEGIBLE);
    toggle.hidden = scale >= READABLE;
    toggle.textContent = choice.enlarged ? "Show the whole plan" : "Enlarge";
  };
  const show = (enlarged, node) => {
    choice.enlarged = enlarged;
    fit();
    if (enlarged) node?.scrollIntoView({ block: "center", inline: "center" });
  };
  graph.addEventListener("click", ({ target }) => toggle.hidden || choice.enlarged || show(true, target.closest(".node")));
  canvas.prepend(toggle);
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(canvas);
  fit();
  canvas.scrollLeft = scrolled ?? 0;
}

function drawMessage(root, title, text, extras = {}) {
  root.replaceChildren(el("div", {},
    el("div", { class: "empty" }, el("h1", {}, title), el("p", {}, text)),
    extras.notices,
    el("aside", { class: "alone" }, extras.cards)));
}

const STATUSES = ["planned", "running", "succeeded", "failed", "stopped", "skipped"];
const statusClass = (status) => (STATUSES.includes(status) ? status : "planned");
const statusOf = (job) => (job.running ? "running" : job.status);
const statusBadge = (status) => el("span", { class: `status ${statusClass(status)}` }, status);
const notice = (kind, title, ...body) =>
  el("div", { class: `notice ${kind}` }, el("b", {}, title), el("div", {}, body));

function jobPicker(jobs, index, pick) {
  return el("nav", { "aria-label": "Jobs" }, jobs.map((job, position) =>
    el("button", { "aria-pressed": String(position === index), title: job.job, click: () => pick(position) },
      el("i", { class: `dot ${statusClass(statusOf(job))}` }), `Job ${position + 1}`,
      el("span", { class: "expected" }, (job.platforms ?? []).map(platformName).join(" + ")))));
}

function headline(job) {
  const figure = (name, value) => value != null && el("div", { class: "figure" }, el("b", {}, value), name);
  const time = (ms) => (ms == null ? null : duration(ms));
  const written = rowsWritten([job]);
  return el("header", {},
    el("div", { class: "title" }, el("h1", {}, job.job), statusBadge(statusOf(job)), job.platforms.map(platformChip)),
    el("div", { class: "figures" },
      figure("rows written", written == null ? null : whole(written)),
      figure(job.running ? "so far" : "elapsed", time(job.elapsed_ms)),
      figure("estimated", time(job.estimated_ms)),
      figure("planning", time(job.planning_ms))));
}

function failure(job) {
  if (!job.error) return null;
  const op = job.operators.find((one) => one.id === job.failed_operator);
  const title = op ? [`Failed in “${op.name}”`, op.origin && [" at ", el("code", {}, op.origin)]] : "Failed";
  return notice("bad", title, el("pre", {}, job.error));
}
