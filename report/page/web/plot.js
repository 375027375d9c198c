// Bokeh plots and canvases in the page's colours.

import { document, listen } from "./common.js";

// Undefined if the build could not download it.
export const { Bokeh } = globalThis;
Bokeh?.logger.set_level("warn");
// A plot's frame stands this many pixels from its sides, so that other things can line up with it.
export const MARGINS = { left: 62, right: 8 };

export const colorOf = (name) =>
  globalThis.getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

// Sets a model's properties to the style sheet's colours, now and whenever the theme changes.
export function useColors(model, names) {
  const paint = () => Object.entries(names).forEach(([key, name]) => (model[key] = colorOf(name)));
  paint();
  listen("theme", paint);
  return model;
}

// Clears a canvas, and gives it this height and the screen's sharpness. Null if it is hidden.
export function penFor(canvas, height) {
  const [width, scale] = [canvas.clientWidth, globalThis.devicePixelRatio];
  if (!width) return null;
  Object.assign(canvas, { width: width * scale, height: height * scale });
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  return Object.assign(pen, { font: "11px system-ui", textBaseline: "middle" });
}

// The page's security policy forbids the code strings that Bokeh's own custom formatter takes.
export function formatTicks(axis, textOf) {
  axis.formatter = new Bokeh.BasicTickFormatter();
  axis.formatter.doFormat = (ticks) => ticks.map((tick) => textOf(tick, ticks[1] - ticks[0]));
}

export function makePlot(options) {
  const plot = Bokeh.Plotting.figure({
    sizing_mode: "stretch_width",
    min_border_left: MARGINS.left,
    min_border_right: MARGINS.right,
    toolbar_location: null,
    context_menu: null,
    background_fill_color: null,
    border_fill_color: null,
    outline_line_color: null,
    ...options,
  });
  plot.xgrid.visible = false;
  for (const grid of plot.ygrids) useColors(grid, { grid_line_color: "rule" });
  for (const axis of plot.axes) {
    axis.setv({ axis_line_color: null, minor_tick_line_color: null, major_tick_in: 0 });
    axis.setv({ major_label_text_font: "system-ui", major_label_text_font_size: "11px" });
    useColors(axis, { major_label_text_color: "faint", major_tick_line_color: "rule" });
  }
  return plot;
}
