// Places operators in rows, with sources above sinks. An edge that passes a row gets a thin slot in it.

const NODE = { width: 276, height: 52 };
const GAP = { across: 28, down: 22, conversion: 48, loop: 26 };
const MARGIN = 26;

const inputsOf = (op) => [...new Set([...(op.inputs ?? []), ...Object.values(op.broadcasts ?? {})])];

function layOut(operators, conversions) {
  const nodes = new Map(operators.map((op) => [op.id, { op, width: NODE.width, above: [], below: [] }]));
  const links = [...nodes.values()].flatMap((to) =>
    inputsOf(to.op)
      .filter((id) => nodes.has(id))
      .map((id) => ({ from: nodes.get(id), to })));
  assignRows([...nodes.values()], [...links, ...keptAboveLoops(nodes, links)]);
  const edges = links.filter(({ from, to }) => from.row < to.row).map(withSlots);
  const rows = orderedRows([...nodes.values()]);
  placeAcross(rows);
  const height = placeDown(rows, new Set(conversions.map((conversion) => conversion.after)));
  const width = rows.flat().reduce((right, slot) => Math.max(right, slot.x + slot.width / 2), 0) + MARGIN;
  return { nodes, edges, width, height };
}

// What a loop only reads stands above the loop's frame, not within it.
function keptAboveLoops(nodes, links) {
  const heads = new Map([...nodes.values()].filter(({ op }) => op.kind === "loop_head").map((node) => [node.op.loop, node]));
  return links.flatMap(({ from, to }) => {
    const shared = [from.op.id, ...loopsAround(from, nodes)];
    const entered = loopsAround(to, nodes).filter((id) => !shared.includes(id)).at(-1);
    return heads.has(entered) ? [{ from, to: heads.get(entered) }] : [];
  });
}

// Innermost first.
function loopsAround(node, nodes) {
  const ids = [];
  for (let id = node.op.loop; nodes.has(id) && !ids.includes(id); id = nodes.get(id).op.loop) ids.push(id);
  return ids;
}

// Each operator sits just above its first reader, so a small source stands beside the join that it feeds.
function assignRows(nodes, links) {
  const inputs = new Map(nodes.map((node) => [node, []]));
  for (const node of nodes) Object.assign(node, { row: 0, readers: 0 });
  for (const { from, to } of links) {
    from.readers += 1;
    inputs.get(to).push(from);
  }
  const ready = nodes.filter((node) => node.readers === 0);
  for (const node of ready) {
    for (const input of inputs.get(node)) {
      input.row = Math.min(input.row, node.row - 1);
      if (--input.readers === 0) ready.push(input);
    }
  }
  const top = nodes.reduce((least, node) => Math.min(least, node.row), 0);
  for (const node of nodes) node.row -= top;
}

function withSlots({ from, to }) {
  const path = [from];
  for (let row = from.row + 1; row < to.row; row++) path.push({ row, width: 0, above: [], below: [] });
  path.push(to);
  path.slice(1).forEach((slot, index) => {
    slot.above.push(path[index]);
    path[index].below.push(slot);
  });
  return { from, to, path };
}

// Walking up from the sinks, first input first, keeps each branch together.
function orderedRows(nodes) {
  const rows = [];
  const seen = new Set();
  const stack = nodes.filter((node) => !node.below.length).reverse();
  while (stack.length) {
    const slot = stack.pop();
    if (seen.has(slot)) continue;
    seen.add(slot);
    (rows[slot.row] ??= []).push(slot);
    stack.push(...[...slot.above].reverse());
  }
  return rows.filter(Boolean);
}

// A slot stands under its first input where there is room, so the main line of a plan is straight.
function placeAcross(rows) {
  for (const row of rows) {
    let free = MARGIN;
    for (const slot of row) {
      const inset = slot.op?.loop == null && row.some((other) => other.op?.loop != null) && free > MARGIN ? 12 : 0;
      slot.x = Math.max(free + inset + slot.width / 2, slot.above[0]?.x ?? 0);
      free = slot.x + slot.width / 2 + GAP.across;
    }
  }
  // A branch that starts late moves over its reader, if its neighbours allow.
  for (const row of [...rows].reverse()) {
    let limit = Infinity;
    for (const slot of [...row].reverse()) {
      if (slot.below.length === 1 && slot.below[0].above[0] === slot) {
        slot.x = Math.max(slot.x, Math.min(slot.below[0].x, limit - slot.width / 2));
      }
      limit = slot.x - slot.width / 2 - GAP.across;
    }
  }
}

function placeDown(rows, converted) {
  const loops = new Set();
  const loopIds = new Set(rows.flat().map((slot) => slot.op?.loop).filter((id) => id != null));
  let y = MARGIN - 8;
  for (const row of rows) {
    const known = loops.size;
    for (const slot of row) if (slot.op?.loop != null) loops.add(slot.op.loop);
    if (loops.size > known) y += GAP.loop;
    for (const slot of row) slot.y = y;
    y += NODE.height + (row.some((slot) => converted.has(slot.op?.id)) ? GAP.conversion : GAP.down);
    if (row.some((slot) => loopIds.has(slot.op?.id))) y += 12;
  }
  return y;
}
