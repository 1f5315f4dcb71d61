// Draws a plan as a list, sources first. A side branch is indented, just above the operator that reads it.

function drawOutline(job, select) {
  const operators = new Map(job.operators.map((op) => [op.id, op]));
  const inputs = (op) => inputsOf(op).map((id) => operators.get(id)).filter(Boolean);
  const shown = new Set();
  const again = (op) => note(`From “${op.name}”, above`);

  // Goes up the first inputs in a loop, as a chain may be thousands long.
  function branch(end) {
    const line = [];
    let op = end;
    for (; op && !shown.has(op); op = inputs(op)[0]) {
      shown.add(op);
      line.unshift(op);
    }
    return [op && again(op), line.map((one) => [
      inputs(one).slice(1).map((side) => el("div", { class: "branch" }, branch(side))),
      drawNode(one, job, select),
      drawConversions(one, job),
    ])];
  }

  const read = new Set(job.operators.flatMap(inputs));
  return el("div", { class: "outline" }, job.operators.filter((op) => !read.has(op)).map((end) => el("div", {}, branch(end))));
}
