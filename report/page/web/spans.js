// The spans of ops, subgraphs and scopes, in lanes under the chart.

const NARROWEST_SPAN_PIXELS = 2;

const padded = (begin, end) => [begin - (end - begin) / 20, end + (end - begin) / 20];

function boxOfSpan(span) {
  const owner = span.owner === null ? null : data.owners[span.owner];
  const label = owner ? placeOf(owner) : span.tag || "(overwritten)";
  return { span, owner, label, hue: owner && owner.node >= 0 ? hueOf(owner.name) : null };
}

// Neighbours that are too narrow to tell apart share a box, which bounds the boxes by the pixels.
function boxesOfLane(spans, x) {
  const [begin, end] = x.domain();
  const narrowest = ((end - begin) * NARROWEST_SPAN_PIXELS) / x.range()[1];
  const boxes = [];
  for (const span of spans) {
    const spanEnd = span.begin + span.duration;
    if (spanEnd < begin || span.begin > end) continue;
    const isNarrow = span.duration < narrowest;
    const last = boxes[boxes.length - 1];
    if (isNarrow && last?.isNarrow && span.begin - last.end < narrowest) {
      Object.assign(last, { end: spanEnd, count: last.count + 1, hue: null });
      last.label = `${formatCount(last.count)} short spans`;
    } else {
      boxes.push({ ...boxOfSpan(span), begin: span.begin, end: spanEnd, count: 1, isNarrow });
    }
  }
  for (const box of boxes) {
    box.row = box.span.lane;
    box.left = (Math.max(box.begin, begin) - begin) / (end - begin);
    box.width = (Math.min(box.end, end) - begin) / (end - begin) - box.left;
  }
  return boxes;
}

function describeSpans({ label, count, span, begin, end }) {
  if (count > 1) return [label, formatTime(end - begin), "Click to zoom"];
  return [
    label,
    `${span.isOpen ? "Never ended" : formatTime(span.duration)}, thread ${span.thread}`,
  ];
}

class Spans {
  constructor(parent, view) {
    this.view = view;
    this.lanes = d3
      .nest()
      .key((span) => span.lane)
      .entries(data.spans);
    this.area = add(parent, "div", "boxes spans").style({
      margin: `0 ${CHART.right}px 0 ${CHART.left}px`,
      height: `${(d3.max(data.spans, (span) => span.lane + 1) ?? 0) * BOX_PITCH}px`,
    });
  }

  draw() {
    const boxes = this.lanes.flatMap(({ values }) => boxesOfLane(values, this.view.x));
    drawBoxes(this.area, boxes, (box) => this.view.zoom(padded(box.begin, box.end)), describeSpans);
  }
}
