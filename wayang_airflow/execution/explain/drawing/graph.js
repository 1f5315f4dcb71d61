// Draws one job's operators, edges, conversions and loops.

function drawGraph(job, select) {
  const { nodes, edges, width, height } = layOut(job.operators, job.conversions ?? []);
  return el("div", { class: "graph", style: `width:${width}px;height:${height}px` },
    loopFrames(nodes),
    svg("svg", { width, height, "aria-hidden": "true" }, edges.map(drawEdge)),
    [...nodes.values()].map(({ op, x, y }) => [
      drawNode(op, job, select, `left:${x - NODE.width / 2}px;top:${y}px;width:${NODE.width}px;height:${NODE.height}px`),
      drawConversions(op, job, `left:${x}px;top:${y + NODE.height + 7}px;max-width:${NODE.width}px`),
    ]));
}

function drawEdge({ from, to, path }) {
  const entry = to.above.indexOf(path.at(-2));
  const endX = to.x + entry * Math.min(36, (NODE.width / 2 - 16) / to.above.length) * Math.sign(path.at(-2).x - to.x);
  let [x, y] = [from.x, from.y + NODE.height];
  let line = `M${x},${y}`;
  for (const slot of path.slice(1)) {
    const [nextX, nextY] = slot === to ? [endX, slot.y - 5] : [slot.x, slot.y];
    const turn = nextY - 8;
    const radius = Math.min(8, Math.abs(nextX - x) / 2) * Math.sign(nextX - x);
    line += `V${turn - 8}Q${x},${turn} ${x + radius},${turn}H${nextX - radius}Q${nextX},${turn} ${nextX},${nextY}`;
    [x, y] = [nextX, nextY];
  }
  if (from.op.kind === "loop_head" && from.op.loop === to.op.id) {
    const tip = `M${from.x - 4},${from.y + NODE.height + 7}h8l-4,-6z`;
    return svg("g", { class: "edge back" }, svg("path", { d: `${line}v5` }), svg("path", { class: "tip", d: tip }));
  }
  const kind = to.op.inputs?.includes(from.op.id) ? "edge" : "edge broadcast";
  return svg("g", { class: kind }, svg("path", { d: line }), svg("path", { class: "tip", d: `M${x - 4},${y - 1}h8l-4,6z` }));
}

// A function that translates is still called where that is cheaper.
const inPython = (op) => op.translated === false || Boolean(op.translated && (op.runs_python || op.note));
const whyPython = (op) => op.note ?? (op.translated ? "it translates, but this engine calls it" : null);

const isExact = ({ actual_rows: actual, estimated_rows: rows }) => actual === rows?.lower && actual === rows?.upper;

const isFarOff = ({ actual_rows: actual, estimated_rows: rows }) =>
  actual != null && rows != null && (actual > 10 * rows.upper + 100 || 10 * actual + 100 < rows.lower);

function drawNode(op, job, select, style) {
  const expected = !isExact(op) && estimate(op.estimated_rows);
  const failed = op.id === job.failed_operator;
  return el("button", {
    class: `node ${platformClass(op.platform)}${failed ? " failed" : ""}`,
    style,
    tabindex: -1,
    "data-key": `operator ${op.id}`,
    title: op.name,
    "data-id": op.id,
    "data-platform": op.platform,
    click: () => select(op),
  },
  el("span", { class: "line" },
    el("span", { class: "name" }, op.name === "loop_head" ? "each round" : op.name),
    failed && el("span", { class: "tag bad" }, "failed"),
    op.translated && !inPython(op) && el("span", { class: "tag", title: "Its function was translated" }, "λ → SQL"),
    inPython(op) && el("span", { class: "tag warn", title: whyPython(op) }, "λ Python")),
  el("span", { class: "line" },
    el("span", { class: "engine" }, engineName(op.channel) ?? platformName(op.platform)),
    op.actual_rows != null && el("span", { class: "rows" }, counted(op.actual_rows, "row")),
    expected && el("span", { class: isFarOff(op) ? "expected off" : "expected" }, `est. ${expected}`)));
}

function drawConversions(op, job, style) {
  const conversions = (job.conversions ?? []).filter((conversion) => conversion.after === op.id);
  if (!conversions.length) return null;
  const steps = conversions.map((one, index) =>
    one.from === conversions[index - 1]?.to
      ? ` → ${engineName(one.to)}`
      : `${index ? "; " : ""}${engineName(one.from)} → ${engineName(one.to)}`).join("");
  const cost = duration(sum(conversions.map((one) => one.estimated_ms)));
  return el("span", { class: "conversion", style, title: `${steps}: estimated at ${cost}` }, steps);
}

function loopFrames(nodes) {
  const members = new Map();
  for (const node of nodes.values()) {
    for (const id of loopsAround(node, nodes)) {
      if (!members.has(id)) members.set(id, [nodes.get(id)]);
      members.get(id).push(node);
    }
  }
  return [...members].map(([id, inside]) => {
    const { op } = nodes.get(id);
    const pad = op.loop == null ? 12 : 6;
    const left = Math.min(...inside.map((node) => node.x)) - NODE.width / 2 - pad;
    const right = Math.max(...inside.map((node) => node.x)) + NODE.width / 2 + pad;
    const top = Math.min(...inside.map((node) => node.y)) - pad - 14;
    const bottom = Math.max(...inside.map((node) => node.y)) + NODE.height + pad;
    return el("div", { class: "loop", style: `left:${left}px;top:${top}px;width:${right - left}px;height:${bottom - top}px` },
      el("span", {}, op.rounds == null ? "↻ loop" : `↻ ${counted(op.rounds, "round")}`));
  });
}
