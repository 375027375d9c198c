// The spans of ops, subgraphs and scopes, in lanes under the chart.

import {
  add,
  data,
  drawBoxes,
  formatCount,
  formatTime,
  groupBy,
  hueOf,
  maxOf,
  setStyle,
} from "./common.js";
import { MARGINS } from "./plot.js";

const NARROWEST_SPAN_PIXELS = 2;

export const padded = (begin, end) => [begin - (end - begin) / 20, end + (end - begin) / 20];

function boxOfSpan(span) {
  const owner = span.owner === null ? null : data.owners[span.owner];
  const label = owner ? owner.place : span.tag || "(overwritten)";
  return { span, label, hue: owner?.op ? hueOf(owner.op) : null };
}

// Neighbours that are too narrow to tell apart share a box, which bounds the boxes by the pixels.
function boxesOfLane(spans, { x: { start: begin, end }, width }) {
  const narrowest = ((end - begin) * NARROWEST_SPAN_PIXELS) / width;
  const boxes = [];
  for (const span of spans) {
    const spanEnd = span.begin + span.duration;
    if (spanEnd < begin || span.begin > end) continue;
    const isNarrow = span.duration < narrowest;
    const last = boxes[boxes.length - 1];
    if (isNarrow && last?.isNarrow && span.begin - last.end < narrowest) {
      Object.assign(last, { end: spanEnd, count: last.count + 1, hue: null });
      last.label = `${formatCount(last.count)} short calls`;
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

export class Spans {
  constructor(parent, view) {
    this.view = view;
    this.lanes = [...groupBy(data.spans, (span) => span.lane).values()];
    this.area = setStyle(add(parent, "div.boxes.spans"), {
      margin: `0 ${MARGINS.right}px 0 ${MARGINS.left}px`,
    });
  }

  draw() {
    const boxes = this.lanes.flatMap((spans) => boxesOfLane(spans, this.view));
    const zoom = (box) => this.view.zoom(padded(box.begin, box.end));
    drawBoxes(this.area, maxOf(this.lanes, ([span]) => span.lane + 1), boxes, zoom, describeSpans);
  }
}
