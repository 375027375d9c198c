// The allocators' live bytes as stacked steps, and a strip that shows the whole run.

const CHART = { left: 62, right: 8, top: 20, height: 190, axis: 22, strip: 26 };

const pointsUpTo = d3.bisector((point) => point.time).right;
const totalOf = (point, allocators) => allocators.reduce((sum, { key }) => sum + point[key], 0);
const highestOf = (points, allocators) =>
  points.reduce((best, one) => (totalOf(one, allocators) > totalOf(best, allocators) ? one : best));

// Steps for the times that `x` covers. A pixel with events in it shows their highest total, so
// that a peak is never too narrow to see.
function stepsOf(points, x, allocators) {
  const [begin, end] = x.domain();
  const width = x.range()[1];
  const stop = pointsUpTo(points, end);
  let index = Math.max(pointsUpTo(points, begin - 0.5), 1);
  const steps = [{ pixel: 0, point: points[index - 1] }];
  while (index < stop) {
    const pixel = Math.min(Math.floor(x(points[index].time)), width - 1);
    const first = index++;
    while (index < stop && (pixel === width - 1 || x(points[index].time) < pixel + 1)) ++index;
    steps.push({ pixel, point: highestOf(points.slice(first, index), allocators), isEvent: true });
    steps.push({ pixel: pixel + 1, point: points[index - 1] });
  }
  steps.push({ pixel: width, point: steps[steps.length - 1].point });
  return steps;
}

function areaOf(steps, y, below, upTo) {
  const area = d3.svg
    .area()
    .interpolate("step-after")
    .x((step) => step.pixel);
  return area
    .y0((step) => y(totalOf(step.point, below)))
    .y1((step) => y(totalOf(step.point, upTo)))(steps);
}

function timeFormatOf(x, ticks) {
  const [unit, scale] = x.domain()[1] < 1e9 ? ["ms", 1e6] : ["s", 1e9];
  const format = d3.scale
    .linear()
    .domain(x.domain().map((time) => time / scale))
    .tickFormat(ticks);
  return (time) => `${format(time / scale)} ${unit}`;
}

function addPlot(parent, height, top) {
  const svg = parent.append("svg").attr({ width: "100%", height });
  return svg.append("g").attr("transform", `translate(${CHART.left},${top})`);
}

// `view` holds the points, the allocators that are shown and the time scale `x`, and can `zoom`.
class Chart {
  constructor(parent, view) {
    this.view = view;
    this.y = d3.scale.linear().range([CHART.height, 0]);
    const plot = addPlot(parent, CHART.top + CHART.height + CHART.axis, CHART.top);
    this.byteAxis = add(plot, "g", "axis bytes");
    this.timeAxis = add(plot, "g", "axis time").attr("transform", `translate(0,${CHART.height})`);
    this.areas = plot.append("g");
    this.peak = add(plot, "g", "peak");
    this.cursor = add(plot, "line", "cursor").attr({ y2: CHART.height, visibility: "hidden" });
    this.brush = d3.svg
      .brush()
      .x(view.x)
      .on("brushend", () => this.zoomToBrush());
    this.surface = add(plot, "g", "brush plot")
      .on("mousemove.tooltip", () => this.describe())
      .on("mouseleave", () => {
        hideTooltip();
        this.cursor.attr("visibility", "hidden");
      });
    // Not on the brush, which turns its own pointer events off while the button is down.
    d3.select(plot.node().ownerSVGElement).on("dblclick", () => view.zoom(view.whole));
    // On the parent, because Chromium sends no wheel events for a shape that paints nothing.
    parent.node().addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  zoomToBrush() {
    const { x, zoom } = this.view;
    const range = this.brush.extent();
    this.surface.call(this.brush.clear());
    if (x(range[1]) - x(range[0]) > 3) zoom(range);
  }

  // A pinch also arrives as a wheel event with Ctrl. The plain wheel is left to scroll the page.
  wheel(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    const { x, zoom } = this.view;
    const fixed = x.invert(event.clientX - this.surface.node().getScreenCTM().e);
    const factor = 1.01 ** Math.max(-40, Math.min(40, event.deltaY));
    zoom(x.domain().map((time) => fixed + (time - fixed) * factor));
  }

  draw() {
    const { x, points, allocators } = this.view;
    const width = x.range()[1];
    this.steps = stepsOf(points, x, allocators);
    const top = this.steps.reduce((a, b) =>
      highestOf([a.point, b.point], allocators) === a.point ? a : b,
    );
    const highest = totalOf(top.point, allocators);
    this.y.domain([0, Math.max(highest, 10) * 1.03]);

    const ticks = Math.max(2, Math.floor(width / 130));
    const bytes = d3.svg
      .axis()
      .scale(this.y)
      .orient("left")
      .ticks(4)
      .tickSize(-width)
      .tickPadding(6);
    this.byteAxis.call(bytes.tickFormat((value) => formatBytes(value).replace(/\.0+ /, " ")));
    this.timeAxis.call(d3.svg.axis().scale(x).ticks(ticks).tickFormat(timeFormatOf(x, ticks)));
    this.timeAxis
      .selectAll("text")
      .attr("visibility", (time) => (x(time) > width - 24 ? "hidden" : null));
    this.areas.text("");
    allocators.forEach(({ key }, index) => {
      const shape = areaOf(
        this.steps,
        this.y,
        allocators.slice(0, index),
        allocators.slice(0, index + 1),
      );
      add(this.areas, "path", key).attr("d", shape).style("fill", `var(--${key})`);
    });
    this.markHighest(top.pixel, highest, width);
    this.surface.call(this.brush).selectAll("rect").attr("height", CHART.height);
  }

  markHighest(pixel, bytes, width) {
    const isPeak = formatBytes(bytes) === formatBytes(data.run.peakBytes);
    const mark = this.peak.text("").attr("transform", `translate(0,${this.y(bytes)})`);
    mark.append("line").attr("x2", width);
    mark.append("circle").attr({ cx: pixel, r: 3.5 });
    mark
      .append("text")
      .attr({ x: pixel, y: -9, "text-anchor": pixel > width / 2 ? "end" : "start" })
      .text(`${isPeak ? "peak" : "highest in view"} ${formatBytes(bytes)}`);
  }

  // Snaps to the highest event within a few pixels, because a spike is hard to hit.
  describe() {
    const { x, allocators } = this.view;
    const mouse = Math.max(0, Math.min(d3.mouse(this.surface.node())[0], x.range()[1]));
    const near = this.steps.filter((step) => step.isEvent && Math.abs(step.pixel - mouse) <= 3);
    const point = near.length
      ? highestOf(
          near.map((step) => step.point),
          allocators,
        )
      : this.steps.filter((step) => step.pixel <= mouse).pop().point;
    const time = near.length ? point.time : x.invert(mouse);
    this.cursor.attr({ x1: x(time), x2: x(time), visibility: null });
    const verb = point.change > 0 ? "Allocated by" : "Freed, from";
    const what = formatBytes(Math.abs(point.change)) + (point.tensor ? ` for ${point.tensor}` : "");
    showTooltip([
      `${formatBytes(totalOf(point, allocators))} at ${timeFormatOf(x, 1000)(time)}`,
      ...allocators.map(({ key, title }) => `${title}: ${formatBytes(point[key])}`),
      near.length && point.change && `${verb} ${placeOf(data.owners[point.owner])}: ${what}`,
    ]);
  }
}

class Strip {
  constructor(parent, view) {
    this.view = view;
    this.x = d3.scale.linear().domain(view.whole);
    const plot = addPlot(parent, CHART.strip + 9, 8);
    plot.append("text").attr({ x: -6, y: 17, "text-anchor": "end" }).text("overview");
    this.outline = add(plot, "path", "outline");
    this.brush = d3.svg.brush().x(this.x);
    this.brush.on("brush", () => this.brush.empty() || view.zoom(this.brush.extent()));
    this.brush.on("brushend", () => this.draw());
    this.surface = add(plot, "g", "brush strip");
  }

  draw() {
    const { x, points, allocators, whole } = this.view;
    const steps = stepsOf(points, this.x.range(x.range()), allocators);
    const highest = d3.max(steps, (step) => totalOf(step.point, allocators));
    const y = d3.scale
      .linear()
      .domain([0, highest || 1])
      .range([CHART.strip, 0]);
    this.outline.attr("d", areaOf(steps, y, [], allocators));
    const isWhole = x.domain().every((time, side) => time === whole[side]);
    this.surface.call(isWhole ? this.brush.clear() : this.brush.extent(x.domain()));
    this.surface.selectAll("rect").attr("height", CHART.strip);
  }
}
