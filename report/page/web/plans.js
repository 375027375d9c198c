// Each plan as blocks: steps from left to right, and offsets from bottom to top. It is a canvas,
// because a plan can have tens of thousands of tensors.

import {
  add,
  addCaption,
  addKey,
  addSearch,
  addTooltip,
  countOf,
  data,
  formatBytes,
  formatCount,
  listen,
  matcherOf,
} from "./common.js";
import { colorOf, MARGINS, penFor } from "./plot.js";

// In pixels from the top.
const PLAN_ROWS = { top: 20, bottom: 280, height: 298 };
const PLAN_KEY = [
  { color: "arena", title: "In use at the peak" },
  { color: "heap", title: "Other tensors" },
  { color: "dynamic", title: "An op's scratch memory" },
];

class PlanPicture {
  query = "";

  constructor(canvas) {
    this.canvas = canvas;
  }

  show({ steps, tensors, bytes, fullest }) {
    this.steps = steps.map(([label, output, alive]) => ({ label, output, alive }));
    this.tensors = tensors.map(([name, first, last, offset, bytes, isScratch]) => (
      { name, first, last, offset, bytes, isScratch }
    ));
    Object.assign(this, { bytes: Math.max(bytes, 1), fullest });
    this.zoom(0, steps.length);
  }

  zoom(from, count) {
    this.count = Math.min(Math.max(Math.round(count), 8), this.steps.length);
    this.from = Math.min(Math.max(Math.round(from), 0), this.steps.length - this.count);
    this.draw();
  }

  xOf = (step) => MARGINS.left + (step - this.from) * this.pitch;
  yOf = (offset) => PLAN_ROWS.bottom - offset / this.bytes * (PLAN_ROWS.bottom - PLAN_ROWS.top);
  stepAt = (x) => this.from + Math.floor((x - MARGINS.left) / this.pitch);

  draw() {
    const pen = penFor(this.canvas, PLAN_ROWS.height);
    if (!pen) return;
    this.pitch = (this.canvas.clientWidth - MARGINS.left - MARGINS.right) / this.count;
    this.drawAxes(pen);
    pen.beginPath();
    pen.rect(MARGINS.left, 0, this.count * this.pitch, PLAN_ROWS.height);
    pen.clip();
    this.drawTensors(pen);
    if (this.fullest !== null) this.drawPeak(pen);
  }

  drawAxes(pen) {
    const { top, bottom, height } = PLAN_ROWS;
    pen.fillStyle = colorOf("hover");
    pen.fillRect(MARGINS.left, top, this.count * this.pitch, bottom - top);
    Object.assign(pen, { fillStyle: colorOf("faint"), textAlign: "right" });
    const left = MARGINS.left - 6;
    for (const share of [0, 0.25, 0.5, 0.75, 1]) {
      pen.fillText(formatBytes(share * this.bytes), left, this.yOf(share * this.bytes));
    }
    const end = this.from + this.count;
    pen.fillText(this.steps[end - 1].label, this.xOf(end), height - 7);
    pen.textAlign = "left";
    pen.fillText(this.steps[this.from].label, MARGINS.left, height - 7);
  }

  drawTensors(pen) {
    const [atPeak, plain, scratch] = ["arena", "heap", "dynamic"].map(colorOf);
    const matches = matcherOf(this.query);
    // A gap between neighbours, where there is room for one.
    const inset = (size) => size > 3 ? size - 1 : Math.max(size, 1);
    for (const { name, first, last, offset, bytes, isScratch } of this.tensors) {
      const isAtPeak = this.fullest !== null && first <= this.fullest && this.fullest <= last;
      pen.fillStyle = isScratch ? scratch : isAtPeak ? atPeak : plain;
      pen.globalAlpha = matches(name) ? 1 : 0.15;
      const top = this.yOf(offset + bytes);
      const width = (last + 1 - first) * this.pitch;
      pen.fillRect(this.xOf(first), top, inset(width), inset(this.yOf(offset) - top));
    }
    pen.globalAlpha = 1;
  }

  drawPeak(pen) {
    const x = this.xOf(this.fullest + 0.5);
    const { label, alive } = this.steps[this.fullest];
    const isLate = this.fullest - this.from > this.count / 2;
    pen.fillStyle = colorOf("text");
    pen.fillRect(x - 0.5, 4, 1, PLAN_ROWS.bottom - 4);
    pen.textAlign = isLate ? "right" : "left";
    pen.fillText(`Peak: ${formatBytes(alive)} at ${label}`, x + (isLate ? -5 : 5), 10);
  }

  linesAt({ offsetX, offsetY }) {
    const index = Math.min(Math.max(this.stepAt(offsetX), this.from), this.from + this.count - 1);
    const step = this.steps[index];
    const distanceTo = ({ offset, bytes }) =>
      Math.max(this.yOf(offset + bytes) - offsetY, offsetY - this.yOf(offset), 0);
    const [tensor] = this.tensors
      .filter((one) => one.first <= index && index <= one.last && distanceTo(one) < 2)
      .sort((a, b) => distanceTo(a) - distanceTo(b));
    if (tensor) {
      return [
        tensor.name,
        `${formatBytes(tensor.bytes)} at offset ${formatCount(tensor.offset)}`,
        `From ${this.steps[tensor.first].label} to ${this.steps[tensor.last].label}`,
      ];
    }
    return [step.label, step.output, `${formatBytes(step.alive)} of tensors in use`];
  }
}

export function drawPlans(section) {
  const { drawn, count } = data.plans;
  const bar = section.querySelector(".bar");
  const explanation = add(section, "p.explanation");
  const canvas = add(section, "canvas");
  canvas.setAttribute("role", "img");
  const picture = new PlanPicture(canvas);
  addKey(section, PLAN_KEY);
  addCaption(
    section,
    "The layers run from left to right. Each box is a tensor, as high as its size and as wide as " +
      "its life, at its place in the runtime's buffer. Click to zoom in, and Shift-click to zoom out.",
  );
  if (count > drawn.length) {
    addCaption(section, `These are the ${drawn.length} largest of ${countOf(count, "plan")}.`);
  }

  const choice = add(bar, "select");
  choice.setAttribute("aria-label", "Plan");
  for (const plan of drawn) add(choice, "option", `${formatBytes(plan.bytes)}: ${plan.title}`);
  choice.onchange = () => {
    const plan = drawn[choice.selectedIndex];
    const unplaced = plan.tensors.length ? "" : " The runtime had yet to place its tensors.";
    explanation.textContent = plan.explanation + unplaced;
    canvas.setAttribute("aria-label", plan.explanation);
    picture.show(plan);
  };
  addSearch(bar, "Search tensors", (text) => {
    picture.query = text;
    picture.draw();
  });
  addTooltip(canvas, (event) => picture.linesAt(event)).onclick = ({ offsetX, shiftKey }) => {
    const count = shiftKey ? Infinity : picture.count / 4;
    picture.zoom(shiftKey ? 0 : picture.stepAt(offsetX) - count / 2, count);
  };
  choice.onchange();
  for (const event of ["resize", "theme"]) listen(event, () => picture.draw());
}
