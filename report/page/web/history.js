// The history behind a verdict: each window's lowest and highest level, and the fitted line.

import { add, addCaption, formatCount, formatRoundBytes, formatTime } from "./common.js";
import { Bokeh, formatTicks, makePlot, useColors } from "./plot.js";

// Gives a promise of the finished chart, if there is one.
export function drawHistory(parent, history) {
  if (!history) return;
  const { unit, span, low_bytes: lows, high_bytes: highs, fit, rate: rateText } = history;
  const holder = add(parent, "div.history");
  const axis = unit === "second" ? "the time with no invoke" : `the run's ${unit}s`;
  const caption = `The band shows the least and the most that was held, over ${axis}.`;
  addCaption(parent, rateText ? `${caption} The dashed line is its trend, ${rateText}.` : caption);
  if (!Bokeh) return;

  const top = Math.max(...highs, 1) * 1.05;
  const plot = makePlot({ height: 120, tools: [], x_range: [0, span], y_range: [0, top] });
  formatTicks(plot.xaxes[0], (x) => (unit === "second" ? formatTime(x * 1e9) : formatCount(x)));
  formatTicks(plot.yaxes[0], formatRoundBytes);
  plot.yaxes[0].ticker.desired_num_ticks = 3;
  const x = [...lows.map((_, index) => index * history.window_span), span];
  const [y1, y2] = [lows, highs].map((levels) => [...levels, levels.at(-1)]);
  const band = plot.varea_step({ x, y1, y2, step_mode: "after", fill_alpha: 0.25 });
  useColors(band.glyph, { fill_color: "tflite" });
  useColors(plot.step({ x, y: y1, mode: "after" }).glyph, { line_color: "tflite" });
  if (fit) {
    const { from, to, from_bytes: fromBytes, bytes_per_unit: rate } = fit;
    const y = [fromBytes, fromBytes + rate * (to - from)];
    const line = plot.line({ x: [from, to], y, line_width: 2, line_dash: "dashed" });
    useColors(line.glyph, { line_color: "bad" });
  }
  return Bokeh.Plotting.show(plot, holder);
}
