// Makes elements and words. Data reaches the page only as text nodes and attribute values.

const PLATFORM_NAMES = new Map([["local", "Local"], ["spark", "Spark"], ["postgres", "PostgreSQL"]]);
const ENGINE_NAMES = new Map([
  ["local.rows", "Python"],
  ["local.arrow", "DuckDB"],
  ["spark.rdd", "Spark RDD"],
  ["spark.rdd.cached", "Spark RDD, cached"],
  ["spark.dataset", "Spark Dataset"],
  ["spark.dataset.cached", "Spark Dataset, cached"],
  ["spark.broadcast", "Spark broadcast"],
  ["sql.query", "SQL"],
]);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return node;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
// The HTML parser knows SVG's namespace, so the page need not hold a single address.
const SVG = new DOMParser().parseFromString("<svg/>", "text/html").body.firstChild.namespaceURI;
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

// Snapshot ids have more digits than a JavaScript number keeps.
const parseJson = (text) =>
  JSON.parse(text, (key, value, raw) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && raw ? raw.source : value);

const platformName = (platform) => PLATFORM_NAMES.get(platform) ?? platform ?? "Not placed";
const platformClass = (platform) => `on-${PLATFORM_NAMES.has(platform) ? platform : platform ? "other" : "none"}`;
const engineName = (channel) => ENGINE_NAMES.get(channel) ?? channel;
const platformChip = (platform) => el("span", { class: `chip ${platformClass(platform)}` }, platformName(platform));

const whole = (number) => Math.round(number).toLocaleString("en-US");
const rough = (number) =>
  new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format(Math.round(number));
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((total, number) => total + (number ?? 0), 0);

function duration(ms) {
  if (ms == null) return "–";
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

function estimate(rows) {
  if (rows?.lower == null || rows.upper == null) return null;
  const [lower, upper] = [rough(rows.lower), rough(rows.upper)];
  return lower === upper ? lower : `${lower}–${upper}`;
}

function rowsWritten(jobs) {
  const written = jobs.flatMap((job) => job.sinks ?? []).filter((sink) => sink.rows != null);
  return written.length ? sum(written.map((sink) => sink.rows)) : null;
}
