// The timeline's controls, and what it must say about missing events.

import { Chart, highestOf, pointsUpTo, Strip, totalOf } from "./chart.js";
import {
  add,
  addButton,
  addCaption,
  addNotice,
  addSwatch,
  countOf,
  data,
  formatBytes,
  formatCount,
  formatTime,
  listen,
  maxOf,
} from "./common.js";
import { Bokeh, MARGINS } from "./plot.js";
import { padded, Spans } from "./spans.js";

const ALLOCATORS = [
  { key: "heap", title: "Heap", help: "Blocks from malloc and new." },
  { key: "arena", title: "Arenas", help: "The buffers in which TFLite places its tensors." },
  {
    key: "dynamic",
    title: "Dynamic tensors",
    help: "Tensors whose size an op decides as it runs.",
  },
];
const LINES = [
  { key: "footprint", title: "Footprint", help: "The memory that the kernel cannot drop." },
  { key: "rss", title: "RSS", help: "All that is resident, with code and mapped files." },
];
const SHORTEST_VIEW_NANOSECONDS = 100;

const hasEvents = () => data.timeline.allPoints > 0 || data.timeline.allSpans > 0;
export const hasTimeline = () => hasEvents() || LINES.some(({ key }) => data.lines[key].length);

// Sentences on the events that the chart lacks.
function remarksOn({ lost, lostOldest, gapNotice, unreadable, allPoints, allSpans, begin, end }) {
  const remedy = "To keep more, give tfmon run a larger --buffer-events.";
  const thinned = (drawn, all, noun, kept) =>
    drawn < all &&
    `Thinned to ${formatCount(drawn)} of ${countOf(all, noun)}: each stretch keeps its ${kept}. ` +
      "The Perfetto export has them all.";
  return [
    lost && lostOldest &&
    `The oldest ${countOf(lost, "event")} were overwritten, so allocations and ops are shown ` +
      `from ${formatTime(begin)} on. ${remedy}`,
    lost && !lostOldest &&
    `The newest ${countOf(lost, "event")} were dropped, so allocations and ops are shown ` +
      `up to ${formatTime(end)}. ${remedy}`,
    gapNotice,
    unreadable && `Left out: ${countOf(unreadable, "event")} that could not be read.`,
    thinned(data.points.length, allPoints, "point", "highest and lowest, so no peak is lost"),
    thinned(data.spans.length, allSpans, "span", "longest"),
  ];
}

function whyNoEvents({ capacity, isLeftOut }) {
  if (isLeftOut) {
    return "To keep the page small, this process's allocations and ops are left out of the " +
      "chart. Export its own capture to see them.";
  }
  return capacity
    ? "The capture holds no single allocations or ops."
    : "Events were off (TFMON_BUFFER_EVENTS=0), so no allocations or ops are shown.";
}

// A button for each line and allocator, which shows or hides it.
function addLegend(parent, view, redraw) {
  const legend = add(parent, "p.legend");
  for (const kind of ["lines", "allocators"]) {
    const all = view[kind];
    for (const series of all) {
      const button = addButton(legend, "", () => {
        view[kind] = all.filter((one) => view[kind].includes(one) !== (one === series));
        button.ariaPressed = view[kind].includes(series);
        redraw();
      });
      Object.assign(button, { ariaPressed: true, title: `${series.help} Click to show or hide.` });
      addSwatch(button, series.key).classList.toggle("line", kind === "lines");
      button.append(series.title);
      const peak = series.levels
        ? maxOf(series.levels, (level) => level.bytes)
        : data.report.allocators[series.key].peak_bytes;
      button.dataset.peak = `up to ${formatBytes(peak)}`;
    }
  }
}

function addZoomButtons(bar, view) {
  const buttons = add(bar, "span.choice");
  addButton(buttons, "Whole run", () => view.zoom(view.whole));
  if (data.spans.length) {
    const first = data.spans.reduce((least, span) => Math.min(least, span.begin), Infinity);
    const last = maxOf(data.spans, (span) => span.begin + span.duration);
    addButton(buttons, "Ops", () => view.zoom(padded(first, last)));
  }
  if (!hasEvents()) return;
  addButton(buttons, "Peak", () => {
    const { time } = highestOf(view.points, view.allocators);
    const index = pointsUpTo(view.points, time);
    const [before, after] = [index - 25, index + 25].map((at) => view.points[at]?.time);
    const reach = Math.min(time - (before ?? view.whole[0]), (after ?? view.whole[1]) - time);
    const margin = Math.max(reach, 1e4);
    view.zoom([time - margin, time + margin]);
  });
}

// The events' points, between the live bytes before the first and those at the end of the run.
// Where the events do not reach, a point is marked as unknown.
function pointsOf({ begin, end, startingBytes, lost, lostOldest }, whole) {
  const pointAt = (time, [heap, arena, dynamic]) => ({ time, heap, arena, dynamic });
  const unknownAt = (time) => ({ ...pointAt(time, [0, 0, 0]), isUnknown: true });
  if (!hasEvents()) return [unknownAt(whole[0])];
  const live = ALLOCATORS.map(({ key }) => data.report.allocators[key].live_bytes ?? 0);
  return [
    ...(begin > whole[0] ? [unknownAt(whole[0])] : []),
    pointAt(begin, startingBytes),
    ...data.points,
    lost && !lostOldest ? unknownAt(end + 1) : pointAt(end, live),
  ];
}

function makeView(timeline) {
  const lines = LINES
    .map((line) => ({
      ...line,
      levels: data.lines[line.key].map(([time, bytes]) => ({ time, bytes })),
    }))
    .filter(({ levels }) => levels.length);
  const ends = lines.flatMap(({ levels }) => [levels[0].time, levels.at(-1).time]);
  if (hasEvents()) ends.push(timeline.begin, timeline.end);
  const first = Math.min(...ends);
  const whole = [first, Math.max(...ends, first + SHORTEST_VIEW_NANOSECONDS)];
  const points = pointsOf(timeline, whole);
  const isKnown = ({ key }) => hasEvents() && data.report.allocators[key].peak_bytes > 0;
  const x = new Bokeh.Range1d({
    start: whole[0],
    end: whole[1],
    bounds: whole,
    min_interval: SHORTEST_VIEW_NANOSECONDS,
  });
  return {
    whole,
    points,
    lines,
    x,
    allocators: ALLOCATORS.filter(isKnown),
    withoutEvents: points.flatMap(({ time, isUnknown }, index) =>
      isUnknown && hasEvents() ? [[time, points[index + 1]?.time ?? whole[1]]] : []
    ),
    zoom([begin, end]) {
      const length = Math.max(end - begin, SHORTEST_VIEW_NANOSECONDS);
      const start = Math.max(whole[0], Math.min(begin, whole[1] - length));
      x.setv({ start, end: Math.min(start + length, whole[1]) });
    },
  };
}

function addTimelineCaptions(section, view, timeline) {
  const { sees_malloc: seesMalloc, total: { peak_bytes: peak } } = data.report;
  const highest = totalOf(highestOf(view.points, ALLOCATORS), ALLOCATORS);
  const lacksPeak = seesMalloc && highest < peak && formatBytes(highest) !== formatBytes(peak);
  const where = timeline.lost || timeline.gapNotice
    ? "outside these events or between two of them"
    : "between two events";
  const ofEvents = [
    "The filled areas are what the program had allocated, which need not all be resident.",
    timeline.minBlockBytes &&
    `Blocks under ${formatBytes(timeline.minBlockBytes)} show only with the next larger one, and ` +
      "an op that takes microseconds has a box for only some of its calls.",
    lacksPeak && `The allocations' peak of ${formatBytes(peak)} fell ${where}.`,
  ];
  const sentences = [
    "Drag or Ctrl+scroll to zoom in, and double-click to zoom out.",
    view.lines.length &&
    "The lines are the kernel's figures, and between two readings they show the higher.",
    ...(hasEvents() ? ofEvents : []),
  ];
  addCaption(section, sentences.filter(Boolean).join(" "));
  for (const text of hasEvents() ? remarksOn(timeline) : [whyNoEvents(timeline)]) {
    if (text) addCaption(section, text).classList.add("remark");
  }
}

export async function drawTimeline(section) {
  if (!Bokeh) {
    const why =
      "This tfmon was built without its chart library. The Perfetto export has the events.";
    return addNotice(section, "warning", why);
  }
  const view = makeView(data.timeline);
  addLegend(section, view, redraw);
  addZoomButtons(section.querySelector(".bar"), view);
  const body = add(section, "div");
  const parts = [new Chart(body, view), new Spans(body, view), new Strip(body, view)];
  const range = add(section.querySelector("h2"), "small");
  function redraw() {
    if (!body.clientWidth) return; // Its tab is hidden.
    view.width = Math.max(body.clientWidth - MARGINS.left - MARGINS.right, 50);
    range.textContent = `${formatTime(view.x.end - view.x.start)} in view`;
    for (const part of parts) part.draw();
  }
  addTimelineCaptions(section, view, data.timeline);
  redraw();
  listen("resize", redraw);
  view.x.change.connect(redraw);
  await Promise.all(parts.map((part) => part.shown));
}
