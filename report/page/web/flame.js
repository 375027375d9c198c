// The call stacks as a flame graph that hangs from the op that was running.

import {
  add,
  addCaption,
  addChoice,
  addSearch,
  countOf,
  data,
  drawBoxes,
  formatBytes,
  formatShare,
  groupBy,
  hueOf,
  matcherOf,
  maxOf,
  sumOf,
} from "./common.js";

const FLAME_FIGURES = [
  { title: "At the peak", key: "atPeak", format: formatBytes },
  { title: "Live", key: "live", format: formatBytes },
  { title: "Allocated", key: "allocated", format: formatBytes },
  { title: "Allocations", key: "allocations", format: (count) => countOf(count, "allocation") },
  { title: "Growth", key: "grown", format: formatBytes },
];

const FLAME_ORDERS = [
  { title: "Innermost first", arrange: (outward) => outward },
  { title: "Outermost first", arrange: (outward) => outward.reverse() },
];

// One for each node of the call tree that has figures of its own: its path, and those figures.
function stacksOf(nodes, names, arrange) {
  return nodes
    .filter((node) => FLAME_FIGURES.some(({ key }) => node[key]))
    .map((figures) => {
      const outward = [];
      for (let node = figures; node !== nodes[0]; node = nodes[node.parent]) {
        outward.push(names[node.name]);
      }
      const owner = outward.pop();
      return { figures, path: [owner, ...arrange(outward)] };
    });
}

// The stacks whose paths start alike. Its children are made only if it is wide enough to draw.
class Frame {
  constructor(name, parent, stacks) {
    Object.assign(this, { name, parent, stacks, depth: parent ? parent.depth + 1 : 0 });
    for (const { key } of FLAME_FIGURES) this[key] = sumOf(stacks, (stack) => stack.figures[key]);
  }

  get children() {
    const deeper = () => this.stacks.filter((stack) => stack.path.length > this.depth);
    this.made ??= [...groupBy(deeper(), (stack) => stack.path[this.depth])].map(([name, stacks]) =>
      new Frame(name, this, stacks)
    );
    return this.made;
  }
}

// The focus and what is above it at full width, then its descendants down to the width of a pixel.
function boxesOfFrames(focus, key, pixels) {
  const boxes = [];
  const addBox = (frame, left, width) => {
    const hue = frame.depth < 2 ? null : 8 + (hueOf(frame.name) % 44);
    boxes.push({ frame, left, width, hue, row: frame.depth, label: frame.name });
  };
  for (let above = focus.parent; above; above = above.parent) addBox(above, 0, 1);
  const visit = (frame, left) => {
    const width = frame[key] / focus[key];
    if (!(width * pixels >= 1)) return 0;
    addBox(frame, left, width);
    for (const child of [...frame.children].sort((a, b) => b[key] - a[key])) {
      left += visit(child, left);
    }
    return width;
  };
  visit(focus, 0);
  return boxes;
}

export function drawFlame(section) {
  const { stacks } = data;
  if (stacks.minBytes === null && !stacks.isSampled) {
    return addCaption(
      section,
      "Stacks were off. TFMON_STACKS=64K takes one for each block of that size or more.",
    );
  }
  const asked = stacks.minBytes
    ? `heap blocks of ${formatBytes(stacks.minBytes)} or more`
    : "all heap blocks";
  const blocks = stacks.minBytes === null ? "sampled heap blocks, as an estimate" : asked;
  if (data.frames.length === 1) return addCaption(section, `No stack was recorded for ${blocks}.`);

  const rootOf = ({ arrange }) =>
    new Frame("all", null, stacksOf(data.frames, stacks.names, arrange));
  let root = rootOf(FLAME_ORDERS[0]);
  const subtitle = add(section.querySelector("h2"), "small");
  const area = add(add(section, "div.flame"), "div.boxes");
  let [focus, figure, query] = [root, FLAME_FIGURES[0], ""];

  const describe = ({ frame }) => [
    frame.name,
    `${figure.format(frame[figure.key])}, ${formatShare(frame[figure.key], root[figure.key])}`,
  ];
  function draw() {
    if (!(focus[figure.key] > 0)) focus = root;
    const boxes = boxesOfFrames(focus, figure.key, area.clientWidth);
    const matches = matcherOf(query);
    const zoom = ({ frame }) => {
      focus = frame;
      draw();
    };
    for (const box of boxes) box.isDimmed = !matches(box.label);
    subtitle.textContent = `${figure.format(root[figure.key])} in ${blocks}`;
    drawBoxes(area, maxOf(boxes, (box) => box.row + 1), boxes, zoom, describe);
  }

  const bar = section.querySelector(".bar");
  addChoice(bar, FLAME_ORDERS, (order) => {
    focus = root = rootOf(order);
    draw();
  });
  const choose = addChoice(bar, FLAME_FIGURES, (chosen) => {
    figure = chosen;
    draw();
  });
  addSearch(bar, "Search functions", (text) => {
    query = text;
    draw();
  });
  addCaption(
    section,
    "Each box is a function, as wide as its share of the memory. Click a box to zoom in, and one " +
      "above it to go back.",
  );
  if (stacks.folded) {
    addCaption(
      section,
      `The ${countOf(stacks.folded, "smallest stack")} are merged into one frame.`,
    );
  }
  for (const caveat of stacks.caveats) addCaption(section, caveat);
  choose(
    Math.max(
      0,
      FLAME_FIGURES.findIndex(({ key }) => root[key] > 0),
    ),
  );
}
