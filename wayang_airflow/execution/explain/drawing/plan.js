// Shows a job's plan as a graph that zooms, or as a list, and lets the reader pick an operator.

const ZOOMS = [0.25, 0.35, 0.5, 0.7, 0.85, 1, 1.25];
const READABLE = 0.7;
const LEGIBLE = 0.45;

// `choice` has the view, zoom, scroll and operator that the reader picked. Call `placed` once it is in the page.
function planView(job, choice, showOperator, drawAgain) {
  const canvas = el("div", { class: "canvas", scroll: () => (choice.scroll = [canvas.scrollLeft, canvas.scrollTop]) });
  const tools = el("div", { class: "tools" });
  const element = el("section", { class: "plan", "aria-label": "Plan" }, tools, canvas);
  const select = (op) => {
    choice.operator = op?.id;
    showOperator(op);
    for (const node of canvas.querySelectorAll(".node")) {
      node.setAttribute("aria-pressed", String(node.dataset.id === String(op?.id)));
    }
  };
  const toggle = (op) => select(op.id === choice.operator ? null : op);

  function placed() {
    if (!job.operators.length) return element.replaceChildren(note("This job has no plan to draw."));
    const graph = drawGraph(job, toggle);
    const whole = () => Math.min(1, canvas.clientWidth / parseFloat(graph.style.width)) || 1;
    const view = choice.view ?? (whole() < READABLE ? "List" : "Graph");
    canvas.append(view === "List" ? drawOutline(job, toggle) : graph);
    tools.append(el("div", {},
      ["Graph", "List"].map((name) => tool(name, name, () => drawAgain({ plan: { view: name, operator: choice.operator } }), name === view)),
      el("span", { class: "expected" }, counted(job.operators.length, "operator"))));
    if (view === "Graph") tools.append(zoomTools(canvas, graph, whole, choice));
    select(job.operators.find((op) => op.id === choice.operator));
    const first = [".node[aria-pressed=true]", ".node.failed", ".node"].map((kind) => canvas.querySelector(kind)).find(Boolean);
    first.tabIndex = 0;
    if (view === "Graph" && whole() < READABLE) keepAboveFold(canvas);
    if (choice.scroll) canvas.scrollTo(...choice.scroll);
    else centre(canvas, first);
  }

  withArrowKeys(canvas, ".node").addEventListener("keydown", ({ key }) => key === "Escape" && select(null));
  return { element, placed };
}

const tool = (name, text, click, pressed) =>
  el("button", { "aria-label": name, "aria-pressed": pressed, "data-key": name, click }, text);

// Unless the reader chose a zoom, the graph shrinks to fit for as long as it can be read.
function zoomTools(canvas, graph, whole, choice) {
  const zoom = () => choice.zoom ?? Math.max(READABLE, whole());
  const label = el("span", { class: "expected" });
  const apply = () => {
    graph.style.setProperty("--zoom", zoom());
    graph.classList.toggle("overview", zoom() < LEGIBLE);
    label.textContent = `${Math.round(100 * zoom())}%`;
  };
  const zoomTo = (next = zoom()) => {
    const [ratio, x, y] = [next / zoom(), canvas.clientWidth / 2, canvas.clientHeight / 2];
    const middle = [(canvas.scrollLeft + x) * ratio - x, (canvas.scrollTop + y) * ratio - y];
    choice.zoom = next;
    apply();
    canvas.scrollTo(...middle);
  };
  graph.addEventListener("click", ({ target }) => {
    if (zoom() >= LEGIBLE || !target.closest(".node")) return;
    zoomTo(1);
    centre(canvas, target.closest(".node"));
  });
  new ResizeObserver(() => requestAnimationFrame(apply)).observe(canvas);
  apply();
  return el("div", {}, label,
    tool("Zoom out", "−", () => zoomTo(ZOOMS.findLast((step) => step < zoom()))),
    tool("Zoom in", "+", () => zoomTo(ZOOMS.find((step) => step > zoom()))),
    tool("Fit", "Fit", () => zoomTo(whole())));
}

// A graph that scrolls sideways ends where the window does, so that its scrollbar is in sight.
function keepAboveFold(canvas) {
  canvas.style.maxHeight = `max(220px, 100vh - ${Math.ceil(canvas.getBoundingClientRect().top + scrollY) + 14}px)`;
}

function middleOf(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return [x + width / 2, y + height / 2];
}

function centre(canvas, node) {
  const [from, to] = [middleOf(canvas), middleOf(node)];
  canvas.scrollBy(to[0] - from[0], to[1] - from[1]);
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// The members are one stop for the Tab key. An arrow goes to the nearest in its direction.
function withArrowKeys(group, selector) {
  const members = () => [...group.querySelectorAll(selector)];
  const nearest = (from, [right, down]) => {
    const [x, y] = middleOf(from);
    const ahead = members().flatMap((member) => {
      const [dx, dy] = middleOf(member).map((value, axis) => value - [x, y][axis]);
      const [along, aside] = [dx * right + dy * down, Math.abs(dx * down + dy * right)];
      // A list's rows differ in indent, and none may be passed over.
      return along > 1 ? [{ member, distance: down ? 1000 * along + aside : along + 1000 * aside }] : [];
    });
    return ahead.sort((a, b) => a.distance - b.distance)[0]?.member;
  };
  return fill(group, {
    keydown(event) {
      if (!event.target.matches(selector) || event.altKey || event.ctrlKey || event.metaKey) return;
      const ends = { Home: 0, End: -1 };
      if (!(event.key in ARROWS || event.key in ends)) return;
      event.preventDefault();
      (event.key in ends ? members().at(ends[event.key]) : nearest(event.target, ARROWS[event.key]))?.focus();
    },
    focusin({ target }) {
      if (target.matches(selector)) for (const member of members()) member.tabIndex = member === target ? 0 : -1;
    },
  }, []);
}
