// The call stacks as a flame graph, callers above callees, under the op that was running.

const FLAME_FIGURES = [
  { title: "At the peak", key: "atPeak", format: formatBytes },
  { title: "Live", key: "live", format: formatBytes },
  { title: "Allocated", key: "allocated", format: formatBytes },
  { title: "Allocations", key: "allocations", format: (count) => countOf(count, "allocation") },
];

// Links the frames, and adds each one's figures to its callers'. A parent precedes its children.
function growTree(frames, names) {
  for (const [index, frame] of frames.entries()) {
    const parent = index ? frames[frame.parent] : null;
    Object.assign(frame, {
      parent,
      name: names[frame.name],
      callees: [],
      depth: index && parent.depth + 1,
    });
    parent?.callees.push(frame);
  }
  for (const frame of frames.slice(1).reverse()) {
    for (const { key } of FLAME_FIGURES) frame.parent[key] += frame[key];
  }
  return frames[0];
}

// The focus and its callers at full width, then its callees down to the width of a pixel.
function boxesOfFrames(focus, key, pixels) {
  const boxes = [];
  const addBox = (frame, left, width) => {
    const hue = frame.depth < 2 ? null : 8 + (hueOf(frame.name) % 44);
    boxes.push({ frame, left, width, hue, row: frame.depth, label: frame.name });
  };
  for (let caller = focus.parent; caller; caller = caller.parent) addBox(caller, 0, 1);
  const visit = (frame, left) => {
    const width = frame[key] / focus[key];
    if (!(width * pixels >= 1)) return 0;
    addBox(frame, left, width);
    for (const callee of [...frame.callees].sort((a, b) => b[key] - a[key]))
      left += visit(callee, left);
    return width;
  };
  visit(focus, 0);
  return boxes;
}

function drawFlame(section, stacks) {
  if (stacks.minBytes === null) {
    return addCaption(
      section,
      "Stacks were off. TFMON_STACKS=64K takes one for each block of that size or more.",
    );
  }
  const blocks = stacks.minBytes
    ? `heap blocks of ${formatBytes(stacks.minBytes)} or more`
    : "all heap blocks";
  if (data.frames.length === 1) return addCaption(section, `No stack was recorded for ${blocks}.`);

  const root = growTree(data.frames, stacks.names);
  const subtitle = section.select("h2").append("small");
  const area = add(add(section, "div", "flame"), "div", "boxes");
  let [focus, figure, query] = [root, FLAME_FIGURES[0], ""];

  const describe = ({ frame }) => [
    frame.name,
    `${figure.format(frame[figure.key])}, ${formatShare(frame[figure.key], root[figure.key])}`,
  ];
  function draw() {
    if (!(focus[figure.key] > 0)) focus = root;
    const boxes = boxesOfFrames(focus, figure.key, area.node().clientWidth);
    const matches = matcherOf(query);
    const zoom = ({ frame }) => {
      focus = frame;
      draw();
    };
    subtitle.text(`${figure.format(root[figure.key])} in ${blocks}`);
    area.style("height", `${(d3.max(boxes, (box) => box.row + 1) ?? 0) * BOX_PITCH}px`);
    drawBoxes(area, boxes, zoom, describe).classed("dimmed", (box) => !matches(box.label));
  }

  const bar = section.select(".bar");
  const choose = addChoice(bar, FLAME_FIGURES, (chosen) => {
    figure = chosen;
    draw();
  });
  addSearch(bar, "Search functions", (text) => {
    query = text;
    draw();
  });
  addCaption(section, "Click a frame to zoom, and a frame above it to go back.");
  if (stacks.folded)
    addCaption(
      section,
      `The ${countOf(stacks.folded, "smallest stack")} are merged into one frame.`,
    );
  for (const caveat of stacks.caveats) addCaption(section, caveat);
  choose(
    Math.max(
      0,
      FLAME_FIGURES.findIndex(({ key }) => root[key] > 0),
    ),
  );
}
