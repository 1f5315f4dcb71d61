// Reads Airflow's own REST API with the reader's cookie, so the tab shows only what they may see.

const REFRESH_MS = 3000;
const RECENT_RUNS = 9;
// A log may be complete only some time after its task has ended.
const LOG_READS = 3;

// Airflow 3.1 does not escape the "+00:00" of a run's id, which would be read as a space.
const query = new URLSearchParams(location.search.replaceAll("+", "%2B"));
const [dagId, runId, taskId] = ["dag", "run", "task"].map((name) => query.get(name) ?? "");
// Airflow leaves the placeholder as it is for a task that is not mapped.
const mapIndex = /^\d+$/.test(query.get("map")) ? Number(query.get("map")) : -1;

class Refused extends Error {}

const runsPath = `../api/v2/dags/${encodeURIComponent(dagId)}/dagRuns`;
const taskPath = (run) => `${runsPath}/${encodeURIComponent(run)}/taskInstances/${encodeURIComponent(taskId)}`;

async function get(path) {
  const response = await fetch(path, { headers: { Accept: "application/json" } });
  if (response.status === 401 || response.status === 403) throw new Refused();
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(`Airflow answered ${response.status}.`);
  return parseJson(await response.text());
}

async function storedAt(path) {
  const value = (await get(`${path}?map_index=${mapIndex}`))?.value;
  return typeof value === "string" && /^[[{]/.test(value) ? parseJson(value) : value;
}

const xcom = (run, key) => storedAt(`${taskPath(run)}/xcomEntries/${key}`);

// Some of it is worth showing to a reader who may not see the rest.
const unlessRefused = (promise, instead) =>
  promise.catch((error) => (error instanceof Refused ? instead : Promise.reject(error)));

async function triesOf(run) {
  const stored = await unlessRefused(storedAt(`${taskPath(run)}/state-store/wayang_tries`), null);
  return (stored ?? (await unlessRefused(xcom(run, "wayang_tries"), null)))?.tries ?? [];
}

// The state store forgets after some weeks, while the XCom stays.
const triesToldBy = (jobs, task) =>
  Array.isArray(jobs) ? [{
    try: task.try_number,
    status: "running",
    platforms: [...new Set(jobs.flatMap((job) => job.platforms))],
    elapsed_ms: sum(jobs.map((job) => job.elapsed_ms)),
    rows: rowsWritten(jobs),
  }] : [];

const logs = new Map();

// Only Airflow sees what a plain task raises, or what fails after an operator has returned. It logs that.
async function withLoggedError(one, task) {
  const mayHaveFailed = isCurrent(one, task) ? ["failed", "up_for_retry"].includes(task.state) : one.status === "running";
  if (one.error || !mayHaveFailed) return one;
  const log = logs.get(one.try) ?? { reads: 0 };
  if (!log.raised && log.reads < LOG_READS) {
    const answer = await unlessRefused(get(`${taskPath(runId)}/logs/${one.try}?map_index=${mapIndex}`), null);
    log.raised = answer?.content.findLast((line) => line.event === "Task failed with exception")?.error_detail?.[0];
    logs.set(one.try, Object.assign(log, { reads: log.reads + 1 }));
  }
  if (!log.raised) return one;
  const { exc_type: type, exc_value: text, frames } = log.raised;
  const own = frames.findLast(({ filename }) => !/\/(lib\/python[\d.]+|wayang_airflow)\//.test(filename));
  const at = own && `${own.filename.split("/").slice(-2).join("/")}:${own.lineno}`;
  return { ...one, status: "failed", error: `${type}: ${text}`, error_class: type, error_at: at };
}

// The last try of each earlier run in which the task succeeded, oldest first.
async function recentRuns(task) {
  const before = `run_after_lte=${encodeURIComponent(task.run_after)}`;
  const filter = `task_id=${encodeURIComponent(taskId)}&map_index=${mapIndex}&state=success&${before}`;
  const listed = await get(`${runsPath}/~/taskInstances?${filter}&order_by=-run_after&limit=${RECENT_RUNS}`);
  const ids = (listed?.task_instances ?? []).map((one) => one.dag_run_id).filter((id) => id !== runId).reverse();
  return Promise.all(ids.map(async (run) => ({ ...(await triesOf(run)).at(-1), run })));
}

const root = document.getElementById("wayang");
const stale = el("div", { class: "stale", role: "status", hidden: "" });
let drawn = null;
let recent = null;

// Says whether the task may change soon.
async function refresh() {
  // The task comes first: what it stored before it ended is then sure to be there.
  const task = await get(taskPath(runId) + (mapIndex < 0 ? "" : `/${mapIndex}`));
  if (!task) return redraw(root, message("Choose a task instance", "A mapped task has one plan for each index: open one of them."));
  const [jobs, recorded] = await Promise.all([unlessRefused(xcom(runId, "wayang_explanation"), REFUSED), triesOf(runId)]);
  const tries = await Promise.all((recorded.length ? recorded : triesToldBy(jobs, task)).map((one) => withLoggedError(one, task)));
  if (task.state === "success" && tries.length) recent ??= await unlessRefused(recentRuns(task), []);
  const state = JSON.stringify([task.id, task.state, task.try_number, jobs, tries]);
  if (state !== drawn) drawTask(root, task, jobs, tries, recent ?? []);
  drawn = state;
  return !ENDED.includes(task.state);
}

async function keepFresh() {
  let soon = true;
  try {
    if (!document.hidden || !drawn) soon = await refresh();
    stale.hidden = true;
  } catch (error) {
    if (error instanceof Refused) {
      stale.hidden = true;
      return redraw(root, message("Not allowed", "Log in to Airflow as somebody who may see this task."));
    }
    stale.textContent = `${drawn ? "This may be out of date" : "The task could not be loaded"}. Trying again. ${error.message}`;
    stale.hidden = false;
  }
  // A finished task may yet be cleared.
  setTimeout(keepFresh, soon ? REFRESH_MS : 4 * REFRESH_MS);
}

function followTheme() {
  const outer = window.frameElement?.ownerDocument.documentElement;
  if (!outer) return;
  const copy = () => (document.documentElement.className = outer.classList.contains("dark") ? "dark" : "light");
  new MutationObserver(copy).observe(outer, { attributeFilter: ["class"] });
  copy();
}

root.before(stale);
followTheme();
keepFresh();
