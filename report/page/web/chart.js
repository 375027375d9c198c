// The allocators' live bytes as stacked steps under the lines of the footprint and the RSS, and a
// strip that shows the whole run.

import {
  add,
  addTooltip,
  data,
  formatBytes,
  formatRoundBytes,
  maxOf,
  setStyle,
  sumOf,
} from "./common.js";
import { Bokeh, formatTicks, makePlot, MARGINS, useColors } from "./plot.js";

const CHART = { top: 20, height: 230 };
const STRIP = { top: 8, height: 26 };

// Each has its length in nanoseconds, and the least time for which it is used.
const TIME_UNITS = [["h", 3600e9, 3 * 3600e9], ["min", 60e9, 600e9], ["s", 1e9, 1e9], [
  "ms",
  1e6,
  0,
]];

export const totalOf = (point, allocators) => sumOf(allocators, ({ key }) => point[key]);
export const highestOf = (points, allocators) =>
  points.reduce((best, one) => (totalOf(one, allocators) > totalOf(best, allocators) ? one : best));

// How many of the points are not after this time.
export function pointsUpTo(points, time) {
  let [low, high] = [0, points.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (points[middle].time <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Steps for the times from `begin` to `end`. A pixel with events in it shows their highest total,
// so that a peak is never too narrow to see.
function stepsOf({ points, allocators, width }, [begin, end]) {
  const pixelOf = (point) =>
    Math.min(Math.floor((point.time - begin) / (end - begin) * width), width - 1);
  const stepAt = (pixel, point, isEvent) => ({
    pixel,
    time: begin + (end - begin) * pixel / width,
    point,
    isEvent,
  });
  const stop = pointsUpTo(points, end);
  let index = Math.max(pointsUpTo(points, begin - 0.5), 1);
  const steps = [stepAt(0, points[index - 1])];
  while (index < stop) {
    const pixel = pixelOf(points[index]);
    const first = index++;
    while (index < stop && pixelOf(points[index]) === pixel) ++index;
    steps.push(stepAt(pixel, highestOf(points.slice(first, index), allocators), true));
    steps.push(stepAt(pixel + 1, points[index - 1]));
  }
  return [...steps, stepAt(width, steps.at(-1).point)];
}

// Gives a function that fills the area between two sums of allocators. It needs at least one
// step: with none, Bokeh never finishes drawing.
function addArea(plot, color, alpha) {
  const source = new Bokeh.ColumnDataSource({ data: { x: [0], y1: [0], y2: [0] } });
  const area = plot.varea_step({ source, step_mode: "after", fill_alpha: alpha });
  useColors(area.glyph, { fill_color: color });
  return (steps, below, upTo) => {
    const totals = (allocators) => steps.map((step) => totalOf(step.point, allocators));
    source.data = { x: steps.map((step) => step.time), y1: totals(below), y2: totals(upTo) };
  };
}

// A line's highest level between two times.
function highestOfLine({ levels }, begin, end) {
  const first = Math.max(pointsUpTo(levels, begin) - 1, 0);
  return maxOf(levels.slice(first, pointsUpTo(levels, end)), (level) => level.bytes);
}

function addLine(plot, { key, levels }) {
  const [x, y] = [levels.map((level) => level.time), levels.map((level) => level.bytes)];
  const line = plot.step({ x, y, mode: "after", line_width: 2 });
  useColors(line.glyph, { line_color: key });
  return line;
}

// With the digits that tell times apart that are `step` from each other.
function formatMoment(time, step, latest) {
  const [unit, scale] = TIME_UNITS.find(([, , least]) => latest >= least) ?? TIME_UNITS.at(-1);
  const decimals = Math.min(Math.max(Math.ceil(Math.log10(scale / step) - 0.01), 0), 9);
  return `${(time / scale).toFixed(decimals)} ${unit}`;
}

// An element that lies over a plot's frame, and lets the mouse through.
function addFrame(holder, { top, height }) {
  const inset = `${top}px ${MARGINS.right}px auto ${MARGINS.left}px`;
  return setStyle(add(holder, "div.frame"), { inset, height: `${height}px` });
}

// `view` holds the points, the allocators and lines that are shown, the Bokeh range `x`, and its `width`.
export class Chart {
  constructor(parent, view) {
    this.view = view;
    this.y = new Bokeh.Range1d({ start: 0, end: 1 });
    const wheel = new Bokeh.WheelZoomTool({
      dimensions: "width",
      modifiers: { ctrl: true },
      maintain_focus: false,
      speed: 1 / 250,
    });
    const cursor = useColors(new Bokeh.CrosshairTool({ dimensions: "height" }), {
      line_color: "faint",
    });
    const plot = makePlot({
      x_range: view.x,
      y_range: this.y,
      frame_height: CHART.height,
      min_border_top: CHART.top,
      tools: [new Bokeh.BoxZoomTool({ dimensions: "width" }), wheel, cursor],
    });
    plot.toolbar.active_scroll = wheel;
    const [[timeAxis], [byteAxis]] = [plot.xaxes, plot.yaxes];
    byteAxis.ticker.desired_num_ticks = 4;
    formatTicks(byteAxis, formatRoundBytes);
    formatTicks(timeAxis, (time, step) => formatMoment(time, step, view.x.end));
    this.areas = new Map(view.allocators.map((one) => [one, addArea(plot, one.key, 0.85)]));
    // Where the lines meet, the first lies on top.
    this.lines = new Map([...view.lines].reverse().map((one) => [one, addLine(plot, one)]));

    const holder = add(parent, "div.plot", "", { ondblclick: () => view.zoom(view.whole) });
    this.shown = Bokeh.Plotting.show(plot, add(holder, "div"));
    this.frame = addFrame(holder, CHART);
    addTooltip(
      holder,
      (event) => this.describe(event.clientX - this.frame.getBoundingClientRect().x),
    );
  }

  draw() {
    const { x, allocators, lines, width } = this.view;
    this.steps = stepsOf(this.view, [x.start, x.end]);
    for (const [allocator, fill] of this.areas) {
      const rank = allocators.indexOf(allocator);
      fill(this.steps, allocators.slice(0, Math.max(rank, 0)), allocators.slice(0, rank + 1));
    }
    const bytes = maxOf(this.steps, (step) => totalOf(step.point, allocators));
    const { pixel = 0 } = this.steps.find((step) => totalOf(step.point, allocators) === bytes) ??
      {};
    for (const [line, drawn] of this.lines) drawn.visible = lines.includes(line);
    const highestLine = maxOf(lines, (line) => highestOfLine(line, x.start, x.end));
    this.y.end = Math.max(bytes, highestLine, 10) * 1.03;

    this.frame.replaceChildren();
    this.markTimesWithoutEvents();
    if (!bytes) return;
    const mark = add(this.frame, pixel > width / 2 ? "div.peak.late" : "div.peak");
    // The footprint's line is usually just above the allocations, so the words go below.
    mark.classList.toggle("high", bytes > this.y.end / 8);
    setStyle(mark, { bottom: `${100 * bytes / this.y.end}%`, "--left": `${pixel}px` });
    const isPeak = formatBytes(bytes) === formatBytes(data.report.total.peak_bytes);
    add(mark, "i");
    add(
      mark,
      "span",
      `${isPeak ? "allocations peak at" : "allocations in view reach"} ${formatBytes(bytes)}`,
    );
  }

  markTimesWithoutEvents() {
    const { x, withoutEvents } = this.view;
    const shareAt = (time) => Math.min(Math.max((time - x.start) / (x.end - x.start), 0), 1);
    for (const [begin, end] of withoutEvents) {
      const [left, right] = [shareAt(begin), shareAt(end)];
      if (left === right) continue;
      const text = right - left > 0.25 ? "Single allocations were not kept for this time" : "";
      setStyle(add(this.frame, "div.unknown", text), {
        left: `${100 * left}%`,
        width: `${100 * (right - left)}%`,
      });
    }
  }

  // Snaps to the highest event within a few pixels, because a spike is hard to hit.
  describe(offset) {
    const { x, allocators, lines, width } = this.view;
    const mouse = Math.max(0, Math.min(offset, width));
    const near = this.steps.filter((step) => step.isEvent && Math.abs(step.pixel - mouse) <= 3);
    const point = near.length
      ? highestOf(near.map((step) => step.point), allocators)
      : this.steps.findLast((step) => step.pixel <= mouse).point;
    const perPixel = (x.end - x.start) / width;
    const time = near.length ? point.time : x.start + mouse * perPixel;
    const verb = point.change > 0 ? "Allocated by" : "Freed, from";
    const what = formatBytes(Math.abs(point.change)) + (point.tensor ? ` for ${point.tensor}` : "");
    const parts = point.isUnknown ? [] : allocators;
    const moment = formatMoment(time, perPixel, x.end);
    return [
      parts.length
        ? `${formatBytes(totalOf(point, parts))} allocated at ${moment}`
        : `At ${moment}`,
      ...parts.map(({ key, title }) => `${title}: ${formatBytes(point[key])}`),
      ...lines.map((line) => `${line.title}: ${formatBytes(highestOfLine(line, time, time))}`),
      near.length && point.change && `${verb} ${data.owners[point.owner].place}: ${what}`,
    ];
  }
}

export class Strip {
  constructor(parent, view) {
    this.view = view;
    this.y = new Bokeh.Range1d({ start: 0, end: 1 });
    // A model belongs to one plot's document, so the window is a copy of the chart's range.
    this.window = new Bokeh.Range1d({ start: view.x.start, end: view.x.end });
    this.window.change.connect(() => view.zoom([this.window.start, this.window.end]));
    const range = new Bokeh.RangeTool({ x_range: this.window });
    range.overlay.setv({ fill_alpha: 0.14, line_dash: [], use_handles: false });
    useColors(range.overlay, { fill_color: "accent", line_color: "accent" });
    const plot = makePlot({
      x_range: view.whole,
      y_range: this.y,
      frame_height: STRIP.height,
      min_border_top: STRIP.top,
      tools: [range],
    });
    plot.axis.visible = plot.grid.visible = false;
    this.fill = addArea(plot, "system", 0.45);
    const holder = add(parent, "div.strip");
    this.shown = Bokeh.Plotting.show(plot, add(holder, "div"));
    add(addFrame(holder, STRIP), "span", "whole run");
  }

  draw() {
    const { x: { start, end }, allocators, lines: [line], whole } = this.view;
    this.window.setv({ start, end });
    // Only a line is sure to cover the whole run.
    const parts = line ? [{ key: "bytes" }] : allocators;
    const steps = line?.levels.map((point) => ({ time: point.time, point })) ??
      stepsOf(this.view, whole);
    this.y.end = maxOf(steps, (step) => totalOf(step.point, parts)) || 1;
    this.fill(steps, [], parts);
  }
}
