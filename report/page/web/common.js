// The page's data, and what every section shares. Names reach the document only as text.

export const { document } = globalThis;
export const find = (selector) => document.querySelector(selector);

// `processes` has the data of each process, and `lead` is the index of the one that did the most.
export const run = JSON.parse(find("#data").textContent);
// That of the process which is shown.
export let data;
let listeners = new AbortController();

// The long lists come as their column names, and then rows that leave out their last zeros.
function objectsOf([columns, ...rows]) {
  return rows.map((cells) => {
    const row = {};
    columns.forEach((column, index) => (row[column] = index < cells.length ? cells[index] : 0));
    return row;
  });
}

export function selectProcess(index) {
  listeners.abort();
  listeners = new AbortController();
  data = { ...run.processes[index] };
  for (const key of ["owners", "points", "spans", "frames"]) data[key] = objectsOf(data[key]);
}

// Listens to the window until another process is selected.
export const listen = (event, listener) =>
  addEventListener(event, listener, { signal: listeners.signal });

const BOX_PITCH = 19;

export const formatCount = new Intl.NumberFormat("en").format;
export const formatShare = (part, whole) => whole > 0 ? `${(100 * part / whole).toFixed(1)}%` : "";
export const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

// Three significant digits, in the first of the units that keeps the figure below 1,000.
function formatScaled(value, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; ++unit) value /= 1000;
  const size = Math.abs(value);
  const decimals = unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}
export const formatBytes = (bytes) =>
  formatScaled(bytes, ["B", "kB", "MB", "GB", "TB", "PB", "EB"]);
// For a scale: "10 MB", and not "10.0 MB".
export const formatRoundBytes = (bytes) => formatBytes(bytes).replace(/\.0+ /, " ");
export function formatTime(nanoseconds) {
  const minutes = nanoseconds / 60e9;
  if (minutes < 10) return formatScaled(nanoseconds, ["ns", "µs", "ms", "s"]);
  return minutes < 180 ? `${minutes.toFixed(1)} min` : `${(minutes / 60).toFixed(1)} h`;
}

export const sumOf = (items, figureOf) => items.reduce((sum, item) => sum + figureOf(item), 0);
export const maxOf = (items, figureOf) =>
  items.reduce((most, item) => Math.max(most, figureOf(item)), 0);

// A Map from each key to its items.
export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Steps of the golden angle, so that the first names met are the furthest apart.
const hues = new Map();
export function hueOf(name) {
  if (!hues.has(name)) hues.set(name, (170 + hues.size * 137.5) % 360);
  return hues.get(name);
}

// Every word of the query must appear in the text, in any case.
export function matcherOf(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

// Appends an element, named as in "p.notice.bad", with this text and these properties.
export function add(parent, name, text = "", properties = {}) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), { textContent: text }, properties);
  element.classList.add(...classes);
  return parent.appendChild(element);
}

export function setStyle(element, style) {
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  return element;
}

export const addCaption = (parent, text) => add(parent, "p.caption", text);
export const addNotice = (parent, tone, text) => add(parent, `p.notice.${tone}`, text);
export const addButton = (parent, text, onclick) => add(parent, "button", text, { onclick });
export const addSwatch = (parent, color) =>
  setStyle(add(parent, "span.swatch"), { background: `var(--${color})` });

// Says what each colour of a picture stands for.
export function addKey(parent, entries) {
  const key = addCaption(parent, "");
  for (const { color, title } of entries) {
    addSwatch(key, color);
    key.append(`${title}\u2003`);
  }
}

export function addCode(parent, code) {
  const holder = add(parent, "div.code");
  const text = add(holder, "pre", code, { tabIndex: 0 });
  const button = addButton(holder, "Copy", () => {
    // A page that is served without HTTPS has no navigator.clipboard.
    globalThis.getSelection().selectAllChildren(text);
    if (document.execCommand("copy")) button.textContent = "Copied";
  });
}

export function addSearch(parent, hint, onInput) {
  const input = add(parent, "input", "", { type: "search", placeholder: hint });
  input.setAttribute("aria-label", hint);
  input.oninput = () => onInput(input.value);
  return input;
}

// Buttons of which one is pressed. Gives a function that presses one by its index.
export function addChoice(parent, options, onChoose) {
  const group = add(parent, "span.choice");
  const buttons = options.map((option, index) =>
    addButton(group, option.title, () => choose(index))
  );
  const mark = (chosen) =>
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
  function choose(index) {
    mark(index);
    onChoose(options[index]);
  }
  mark(0);
  return choose;
}

const hideTooltip = () => (find("#tooltip").hidden = true);

// `linesOf` gets the mouse's event. Lines that are not true are left out.
export function addTooltip(element, linesOf) {
  element.onmouseleave = hideTooltip;
  element.onmousemove = (event) => {
    const tooltip = Object.assign(find("#tooltip"), { hidden: false, textContent: "" });
    for (const line of linesOf(event).filter(Boolean)) add(tooltip, "div", line);
    const beside = (at, size, room) =>
      at + size + 30 < room ? at + 14 : Math.max(0, at - size - 14);
    setStyle(tooltip, {
      left: `${beside(event.clientX, tooltip.offsetWidth, globalThis.innerWidth)}px`,
      top: `${beside(event.clientY, tooltip.offsetHeight, globalThis.innerHeight)}px`,
    });
  };
  return element;
}

// Rows of labelled boxes, for spans and for frames. `left` and `width` are shares of the parent's.
export function drawBoxes(parent, rows, boxes, onClick, linesOf) {
  const pixels = parent.clientWidth;
  setStyle(parent, { height: `${rows * BOX_PITCH}px` }).replaceChildren();
  for (const box of boxes) {
    const element = add(parent, "div.box", box.width * pixels > 28 ? box.label : "");
    element.classList.toggle("plain", box.hue === null);
    element.classList.toggle("dimmed", Boolean(box.isDimmed));
    setStyle(element, {
      left: `${box.left * 100}%`,
      width: `${box.width * 100}%`,
      top: `${box.row * BOX_PITCH}px`,
      "--hue": box.hue ?? 220,
    });
    addTooltip(element, () => linesOf(box)).onclick = () => {
      hideTooltip();
      onClick(box);
    };
  }
}
