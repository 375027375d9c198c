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
  maxOf,
} from "./common.js";
import { Bokeh, MARGINS } from "./plot.js";
import { padded, Spans } from "./spans.js";

const ALLOCATORS = [
  { key: "heap", title: "Heap" },
  { key: "arena", title: "Arenas" },
  { key: "dynamic", title: "Dynamic tensors" },
];
const SHORTEST_VIEW_NANOSECONDS = 100;

function addTimelineNotices(
  section,
  { lost, lostOldest, gapNotice, unreadable, allPoints, allSpans, begin, end },
) {
  const say = (text) => addNotice(section, "warning", text);
  const remedy =
    "A larger TFMON_BUFFER_EVENTS keeps more. The rest of this page covers the whole run.";
  if (lost && lostOldest) {
    say(
      `The oldest ${countOf(lost, "event")} were overwritten, so the timeline starts at ` +
        `${formatTime(begin)}, from the bytes that were live then. ${remedy}`,
    );
  } else if (lost) {
    say(
      `The newest ${countOf(lost, "event")} were dropped, so the timeline ends at ${
        formatTime(end)
      }. ${remedy}`,
    );
  }
  if (gapNotice) say(gapNotice);
  if (unreadable) say(`Left out: ${countOf(unreadable, "event")} that could not be read.`);
  if (data.points.length < allPoints) {
    say(
      `Thinned to ${formatCount(data.points.length)} of ${
        countOf(allPoints, "point")
      }: each stretch ` +
        "keeps its highest and lowest, so no peak is lost. The Perfetto export has them all.",
    );
  }
  if (data.spans.length < allSpans) {
    say(
      `Thinned to ${formatCount(data.spans.length)} of ${
        countOf(allSpans, "span")
      }: each stretch ` +
        "keeps its longest. The Perfetto export has them all.",
    );
  }
}

function addLegend(bar, view, known, redraw) {
  const legend = add(bar, "span.legend");
  for (const allocator of known) {
    const button = addButton(legend, "", () => {
      const others = known.filter((one) => view.allocators.includes(one) !== (one === allocator));
      if (!others.length) return;
      view.allocators = others;
      button.setAttribute("aria-pressed", others.includes(allocator));
      redraw();
    });
    const peak = formatBytes(data.report.allocators[allocator.key].peak_bytes);
    button.setAttribute("aria-pressed", true);
    button.title = `Peak ${peak}. Click to show or hide.`;
    addSwatch(button, allocator.key);
    button.append(allocator.title);
  }
}

function addZoomButtons(bar, view) {
  const buttons = add(bar, "span.choice");
  addButton(buttons, "All", () => view.zoom(view.whole));
  if (data.spans.length) {
    const first = data.spans.reduce((least, span) => Math.min(least, span.begin), Infinity);
    const last = maxOf(data.spans, (span) => span.begin + span.duration);
    addButton(buttons, "Ops", () => view.zoom(padded(first, last)));
  }
  addButton(buttons, "Highest", () => {
    const { time } = highestOf(view.points, view.allocators);
    const index = pointsUpTo(view.points, time);
    const [before, after] = [index - 25, index + 25].map((at) => view.points[at]?.time);
    const reach = Math.min(time - (before ?? view.whole[0]), (after ?? view.whole[1]) - time);
    const margin = Math.max(reach, 1e4);
    view.zoom([time - margin, time + margin]);
  });
}

// The events' points, between the live bytes before the first and those at the end of the run.
function pointsOf({ begin, end, startingBytes, lost, lostOldest }) {
  const pointAt = (time, [heap, arena, dynamic]) => ({ time, heap, arena, dynamic });
  const live = ALLOCATORS.map(({ key }) => data.report.allocators[key].live_bytes ?? 0);
  const last = lost && !lostOldest ? [] : [pointAt(end, live)];
  return [pointAt(begin, startingBytes)].concat(data.points, last);
}

export async function drawTimeline(section, timeline) {
  if (!Bokeh) {
    const why =
      "This tfmon was built without its chart library. The Perfetto export has the events.";
    return addNotice(section, "warning", why);
  }
  addTimelineNotices(section, timeline);
  if (!timeline.allPoints && !timeline.allSpans) {
    const why = timeline.capacity
      ? "The capture holds no events."
      : "Events were off (TFMON_BUFFER_EVENTS=0).";
    return addCaption(section, why);
  }
  const known = ALLOCATORS.filter(({ key }) => key !== "heap" || data.report.sees_malloc);
  const whole = [
    timeline.begin,
    Math.max(timeline.end, timeline.begin + SHORTEST_VIEW_NANOSECONDS),
  ];
  const view = {
    whole,
    points: pointsOf(timeline),
    allocators: known,
    x: new Bokeh.Range1d({
      start: whole[0],
      end: whole[1],
      bounds: whole,
      min_interval: SHORTEST_VIEW_NANOSECONDS,
    }),
    zoom([begin, end]) {
      const length = Math.max(end - begin, SHORTEST_VIEW_NANOSECONDS);
      const first = Math.max(whole[0], Math.min(begin, whole[1] - length));
      view.x.setv({ start: first, end: Math.min(first + length, whole[1]) });
    },
  };
  const body = add(section, "div");
  const parts = [new Chart(body, view), new Spans(body, view), new Strip(body, view)];
  const range = add(section.querySelector("h2"), "small");
  function redraw() {
    view.width = Math.max(body.clientWidth - MARGINS.left - MARGINS.right, 50);
    range.textContent = `${formatTime(view.x.end - view.x.start)} in view`;
    for (const part of parts) part.draw();
  }
  addLegend(section.querySelector(".bar"), view, known, redraw);
  addZoomButtons(section.querySelector(".bar"), view);

  const captions = ["Drag, click a span or Ctrl+scroll to zoom; double-click for all."];
  if (timeline.minBlockBytes) {
    captions.push(
      `Blocks under ${formatBytes(timeline.minBlockBytes)} count from the next event on.`,
      "An op that takes only microseconds has a span for only some of its calls.",
    );
  }
  const highest = totalOf(highestOf(view.points, ALLOCATORS), ALLOCATORS);
  if (
    data.report.sees_malloc &&
    formatBytes(highest) !== formatBytes(data.report.total.peak_bytes) &&
    highest < data.report.total.peak_bytes
  ) {
    const where = timeline.lost || timeline.gapNotice
      ? "outside these events or between two of them"
      : "between two events";
    captions.push(`The run's peak of ${formatBytes(data.report.total.peak_bytes)} fell ${where}.`);
  }
  addCaption(section, captions.join(" "));
  redraw();
  addEventListener("resize", redraw);
  view.x.change.connect(redraw);
  await Promise.all(parts.map((part) => part.shown));
}
