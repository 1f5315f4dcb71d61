// Says how a try ended, and what to do about it.

// By the error's class. Any other error is the task's own.
const ADVICE = new Map(Object.entries({
  ArgumentError: "Mend the call that the error names, then clear the task.",
  PlanError: "Mend the plan at the line that the error names, then clear the task.",
  FunctionError: "Mend the function, or the data that it met, then clear the task.",
  DataError: "Mend the data, or let the plan allow for it, then clear the task.",
  ConfigurationError: "Mend the connection, property or installation that the error names, then clear the task.",
  NotFoundError: "Check the name, and that the task which writes this input has run. Then clear the task.",
  StorageError: "Check the place that the error names, its connection and its rights. Then clear the task.",
  LimitError: "Raise the limit that the error names, or give the task less, then clear it.",
  CapacityError: "Give the task more memory or disk, or less data, then clear it.",
  PlatformError: "See the log for the platform's own error. If the cause has passed, clear the task.",
  CancelledError: "Airflow stopped the task, as it does one that is marked failed. Clear it to run it again.",
  AirflowTaskTimeout: "The task ran past its execution_timeout. Raise that, then clear it.",
}));
const OWN_ERROR = "The error came from the task's own code, outside its jobs. Mend its cause, then clear the task.";
const NO_ERROR = "See the log and the audit log for what ended it, then clear the task.";
const ANOTHER_PLATFORM_MAY_HELP = ["CapacityError", "PlatformError", "AirflowTaskTimeout"];

// `fatal` is the job whose error ended the try, if one did.
function outcome(task, now, jobs, fatal) {
  if (!now) return null;
  const failed = now.status === "failed";
  const error = now.error && el("pre", {}, fatal?.error.length > now.error.length ? fatal.error : now.error);
  const where = whereItFailed(fatal) ?? atLine(now.error_at);
  const notices = [now.explain_only && explainOnly(now, error)];
  if (task.state === "success" && failed) {
    notices.push(notice("warn", ["Marked as a success, though the try failed", where], error));
  } else if (task.state === "up_for_retry") {
    notices.push(notice("bad", [`Try ${now.try} failed`, where, ", and Airflow will try again"], error));
  } else if (task.state === "failed") {
    notices.push(failed ? notice("bad", ["The task failed", where], error) : failedSilently(now), advice(now, fatal ?? jobs.at(-1)));
  } else if (now.status === "skipped" && !now.explain_only) {
    notices.push(notice("hint", ["The task skipped itself", where], error));
  }
  return notices;
}

const explainOnly = (now, error) =>
  notice("hint", "Explain only", "Writes were planned and not run, so nothing was written.",
    now.status === "skipped" && error && [" The task stopped early, as it does at an input that is not written yet:", error]);

const failedSilently = (now) =>
  now.status === "running"
    ? notice("bad", "The task failed, and no error is known", "It may have been marked failed, or its process killed, as by a lack of memory.")
    : notice("bad", "The task failed after its code had ended well", "It may have been marked failed.");

function advice(now, job) {
  const other = ANOTHER_PLATFORM_MAY_HELP.includes(now.error_class) && anotherPlatform(now, job);
  return notice("hint", "What to do",
    now.status === "failed" ? ADVICE.get(now.error_class) ?? (now.error_class ? OWN_ERROR : NO_ERROR) : NO_ERROR,
    now.rows != null && ` It has already written ${counted(now.rows, "row")}, which a rerun does not double.`,
    other && [` To try ${platformName(other)}, first set the Variable `, el("code", {}, `wayang_platforms.${dagId}.${taskId}`),
      " to ", el("code", {}, other), ", and delete it afterwards."]);
}

// One that the task's author allows, and that could run the whole job.
function anotherPlatform(now, job) {
  const isRuledOut = (name) => job.alternatives?.some((one) => String(one.platforms) === name && one.estimated_ms == null);
  const { at_most: allowed = [], worker } = now.limits ?? {};
  // The worker has no more memory or speed to offer, but it does not share another platform's faults.
  const candidates = allowed.filter((name) => name !== worker);
  if (now.error_class === "PlatformError" && allowed.includes(worker)) candidates.push(worker);
  return job?.platforms?.length > 0 && candidates.find((name) => String(job.platforms) !== name && !isRuledOut(name));
}
