// The page's data, and what every section shares. Names reach the document only as text.

const data = JSON.parse(document.getElementById("data").textContent);
for (const key of [
  "inFlight",
  "findings",
  "owners",
  "tensors",
  "arenas",
  "points",
  "spans",
  "frames",
]) {
  const columns = data[key].shift();
  data[key] = data[key].map((cells) => {
    const row = {};
    columns.forEach((column, index) => (row[column] = index < cells.length ? cells[index] : 0));
    return row;
  });
}

const ALLOCATORS = [
  { key: "heap", title: "Heap" },
  { key: "arena", title: "Arenas" },
  { key: "dynamic", title: "Dynamic tensors" },
];
const BOX_PITCH = 19;

const formatCount = d3.format(",d");
const formatShare = (part, whole) => (whole > 0 ? d3.format(".1%")(part / whole) : "");
const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

// Three significant digits, in the first of the units that keeps the figure below 1,000.
function formatScaled(value, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; ++unit) value /= 1000;
  const size = Math.abs(value);
  const decimals = unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}
const formatBytes = (bytes) => formatScaled(bytes, ["B", "kB", "MB", "GB", "TB", "PB", "EB"]);
const formatTime = (nanoseconds) => formatScaled(nanoseconds, ["ns", "µs", "ms", "s"]);

const hasSubgraphs = data.owners.some((owner) => owner.subgraph > 0);

// An owner's label, with what is needed to tell it from others of that label.
function placeOf(owner) {
  const where = [];
  if (data.run.models > 1 && owner.model >= 0) where.push(`model ${owner.model}`);
  if (hasSubgraphs && owner.node >= 0) where.push(`subgraph ${owner.subgraph}`);
  return where.length ? `${owner.label} (${where.join(", ")})` : owner.label;
}

// Steps of the golden angle, so that the first names met are the furthest apart.
const hues = new Map();
function hueOf(name) {
  if (!hues.has(name)) hues.set(name, (170 + hues.size * 137.5) % 360);
  return hues.get(name);
}

// Every word of the query must appear in the text, in any case.
function matcherOf(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

const add = (parent, tag, classes) => parent.append(tag).attr("class", classes);
const addCaption = (parent, text) => add(parent, "p", "caption").text(text);
const addNotice = (parent, tone, text) => add(parent, "p", `notice ${tone}`).text(text);
const addButton = (parent, text, action) =>
  parent.append("button").attr("type", "button").text(text).on("click", action);
const addSwatch = (parent, color) =>
  add(parent, "span", "swatch").style("background", `var(--${color})`);

function addSearch(parent, hint, onInput) {
  const input = parent
    .append("input")
    .attr({ type: "search", placeholder: hint, "aria-label": hint });
  return input.on("input", () => onInput(input.property("value")));
}

// Buttons of which one is pressed. Gives a function that presses one by its index.
function addChoice(parent, options, onChoose) {
  const group = add(parent, "span", "choice");
  const mark = (chosen) => group.selectAll("button").attr("aria-pressed", (_, at) => at === chosen);
  const choose = (index) => {
    mark(index);
    onChoose(options[index]);
  };
  options.forEach((option, index) => addButton(group, option.title, () => choose(index)));
  mark(0);
  return choose;
}

function showTooltip(lines) {
  const tooltip = d3.select("#tooltip").attr("hidden", null).text("");
  for (const line of lines.filter(Boolean)) tooltip.append("div").text(line);
  const { offsetWidth, offsetHeight } = tooltip.node();
  const beside = (at, size, room) =>
    at + size + 30 < room ? at + 14 : Math.max(0, at - size - 14);
  tooltip.style({
    left: `${beside(d3.event.clientX, offsetWidth, innerWidth)}px`,
    top: `${beside(d3.event.clientY, offsetHeight, innerHeight)}px`,
  });
}
const hideTooltip = () => d3.select("#tooltip").attr("hidden", "");
const withTooltip = (linesOf) => (selection) =>
  selection.on("mousemove", (item) => showTooltip(linesOf(item))).on("mouseleave", hideTooltip);

// Rows of labelled boxes, for spans and for frames. `left` and `width` are shares of the parent's.
function drawBoxes(parent, boxes, onClick, linesOf) {
  const pixels = parent.node().clientWidth;
  parent.text("");
  return add(parent.selectAll("div").data(boxes).enter(), "div", "box")
    .classed("plain", (box) => box.hue === null)
    .style({
      left: (box) => `${box.left * 100}%`,
      width: (box) => `${box.width * 100}%`,
      top: (box) => `${box.row * BOX_PITCH}px`,
      "--hue": (box) => box.hue ?? 220,
    })
    .text((box) => (box.width * pixels > 28 ? box.label : ""))
    .on("click", (box) => {
      hideTooltip();
      onClick(box);
    })
    .call(withTooltip(linesOf));
}
