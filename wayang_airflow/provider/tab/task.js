// Draws a task: Airflow's state, how its try ended and all that it wrote. Its jobs lie beneath.

const ENDED = ["success", "failed", "skipped", "upstream_failed", "removed"];
const WAITING = [null, "scheduled", "queued", "restarting"];
const STATUS_OF_STATE = { success: "succeeded", failed: "failed", running: "running", up_for_retry: "failed", upstream_failed: "failed" };
// In place of the jobs, for a reader who may not see them.
const REFUSED = Symbol();

let choice = {};

function drawTask(root, task, stored, tries, recent) {
  const now = tries.find((one) => isCurrent(one, task));
  const jobs = now && Array.isArray(stored) ? stored.map((job) => asItStands(job, task, now)) : [];
  const fatal = now?.error ? jobs.findLast((job) => job.error && now.error.includes(job.error.slice(0, 300))) : undefined;
  const top = [taskHeadline(task, now, jobs), outcome(task, now, jobs, fatal), lagging(task, now, jobs)];
  const cards = [triesCard(tries.filter((one) => one !== now)), now && task.state === "success" && recentCard(recent, now)];
  if (choice.try !== now?.started_ns) choice = { try: now?.started_ns };
  if (!jobs.length) return redraw(root, top, whyNoJobs(task, stored, now, tries), el("aside", { class: "alone" }, cards));
  const running = jobs.findLastIndex((job) => job.running || job.status === "stopped");
  const writing = jobs.findLastIndex((job) => job.sinks?.length);
  drawJobs(root, jobs, {
    top,
    cards,
    name: `${dagId}.${taskId}`,
    limit: now.limits,
    opensOn: [jobs.indexOf(fatal), running, writing, jobs.length - 1].find((index) => index >= 0),
    failure: (job) =>
      job !== fatal && notice("warn", ["This job failed", whereItFailed(job), ", and the task went on"], el("pre", {}, job.error)),
  }, choice);
}

// A cleared task keeps its try's number and XCom until it runs again, but gets a new id. So does one that is to be retried.
const isCurrent = (one, task) =>
  one.try === task.try_number && !WAITING.includes(task.state) && (task.state === "up_for_retry" || (one.id ?? task.id) === task.id);

// A task that was killed could not say that its job had ended.
function asItStands(job, task, now) {
  if (job.running && task.state !== "running") return { ...job, running: false, status: "stopped" };
  return job.status === "planned" && !job.running && now.explain_only ? { ...job, status: "explained" } : job;
}

function taskHeadline(task, now, jobs) {
  const words = task.state == null ? "not started" : task.state.replaceAll("_", " ");
  const platforms = new Set([...(now?.platforms ?? []), ...jobs.flatMap((job) => job.platforms ?? [])]);
  const count = Math.max(now?.jobs ?? 0, jobs.length);
  return headline("task", [
    el("h1", {}, `${dagId}.${taskId}`),
    statusBadge(STATUS_OF_STATE[task.state], words),
    now?.try > 1 && el("span", { class: "expected" }, `try ${now.try}`),
    [...platforms].sort().map(platformChip),
  ], [
    ["rows written", now?.rows, whole],
    ...(count === 1 && jobs.length ? jobTimes(jobs[0]) : [["jobs", count || null, whole], ["in jobs", now?.elapsed_ms || null, duration]]),
  ]);
}

// After its first jobs a task sends plans only now and then, while its totals stay exact.
function lagging(task, now, jobs) {
  const missing = jobs.length && !jobs.some((job) => job.trimmed) ? now.jobs - jobs.length : 0;
  return missing > 0 && notice("hint", `${counted(missing, "later job")} not shown`, "The total counts them, and the task's log has their plans.");
}

function whyNoJobs(task, stored, now, tries) {
  if (!tries.length && !/wayang/i.test(`${task.operator} ${task.operator_name}`)) {
    return message("No Wayang job in this task", "Tasks made with @task.wayang, WayangOperator or WayangHook show their plans here.");
  }
  if (WAITING.includes(task.state)) {
    return message("Waiting to run", tries.length ? "The task will run again. Its plan appears here when it does." : "Its plan appears here when it does.");
  }
  if (stored === REFUSED) return message("The plans are hidden", "They are in an XCom, which you may not read. Ask for that right to see them.");
  if (stored != null && !Array.isArray(stored)) {
    return message("The plans are stored elsewhere", "This Airflow keeps XComs in a backend that its API does not read. The task's log has them.");
  }
  if (now?.jobs > 0) return message("The plans are gone", "Their XCom was deleted or could not be stored. The task's log has them.");
  return ENDED.includes(task.state) || task.state === "up_for_retry"
    ? message("No job ran", "The task ended before it ran a plan.")
    : message("Waiting for a plan", "It appears here when the task starts its first job.");
}

function triesCard(earlier) {
  return card("Earlier tries", [...earlier].reverse().map((one) =>
    item([`Try ${one.try} `, one.status === "running" ? statusBadge("planned", "ended") : statusBadge(one.status), one.platforms.map(platformChip)],
      [one.elapsed_ms > 0 && duration(one.elapsed_ms), one.rows != null && counted(one.rows, "row")].filter(Boolean).join(", "),
      note(one.error))));
}

function recentCard(earlier, now) {
  const trend = (title, key, words) => {
    const known = earlier.filter((run) => run[key] != null);
    if (!known.length || now[key] == null) return null;
    const usual = known.map((run) => run[key]).sort((a, b) => a - b)[known.length >> 1];
    const runs = [...known, { ...now, run: runId }];
    const most = Math.max(...runs.map((run) => run[key]), 1);
    return item(`${title}: ${words(now[key])}`, `usually ${words(usual)}`,
      el("div", { class: "trend" }, runs.map((run) => el("i", {
        class: soleClass(run.platforms),
        style: `height:${Math.max(6, (100 * run[key]) / most)}%`,
        title: `${run.run}: ${words(run[key])}`,
      }))));
  };
  return card("Recent runs", [trend("Time", "elapsed_ms", duration), trend("Rows", "rows", whole)]);
}
