// The weights of each layer of a model, as bars. One layer can hold half of a model's weights and
// most others a thousandth each, so the scale is logarithmic.

import {
  add,
  addCaption,
  addKey,
  addTooltip,
  countOf,
  data,
  formatBytes,
  formatRoundBytes,
  formatShare,
  listen,
  sumOf,
} from "./common.js";
import { colorOf, MARGINS, penFor } from "./plot.js";

// In pixels from the top.
const WEIGHT_ROWS = { top: 20, bottom: 170, height: 188 };
const WIDEST_LAYER_PIXELS = 60;
// The scale begins at ten to this power, which is below the lightest layer that is drawn.
const LOWEST_DECADE = 2;
const WEIGHT_KINDS = [
  { key: "stored", color: "system", title: "In the model's file" },
  { key: "packed", color: "tflite", title: "Packed or copied by the runtime" },
];

const weightOf = ({ stored, packed }) => Math.max(stored, packed);
const heaviestOf = (layers) =>
  layers.reduce((best, layer) => weightOf(layer) > weightOf(best) ? layer : best);

class WeightsPicture {
  constructor(canvas) {
    this.canvas = canvas;
  }

  show(layers) {
    this.layers = layers;
    this.heaviest = heaviestOf(layers);
    this.topDecade = Math.ceil(Math.log10(weightOf(this.heaviest)));
    this.draw();
  }

  yOf(bytes) {
    const share = Math.max(Math.log10(bytes) - LOWEST_DECADE, 0) / (this.topDecade - LOWEST_DECADE);
    return WEIGHT_ROWS.bottom - share * (WEIGHT_ROWS.bottom - WEIGHT_ROWS.top);
  }

  draw() {
    const pen = penFor(this.canvas, WEIGHT_ROWS.height);
    if (!pen) return;
    const width = this.canvas.clientWidth - MARGINS.left - MARGINS.right;
    this.pitch = Math.min(width / this.layers.length, WIDEST_LAYER_PIXELS);
    this.drawScale(pen, width);
    const barWidth = Math.max(this.pitch * 0.42, 1);
    WEIGHT_KINDS.forEach(({ key, color }, side) => {
      pen.fillStyle = colorOf(color);
      this.layers.forEach((layer, index) => {
        const [x, y] = [MARGINS.left + (index + side * 0.42) * this.pitch, this.yOf(layer[key])];
        pen.fillRect(x, y, barWidth, WEIGHT_ROWS.bottom - y);
      });
    });
    this.drawLabels(pen, width);
  }

  drawScale(pen, width) {
    pen.textAlign = "right";
    for (let decade = LOWEST_DECADE; decade <= this.topDecade; ++decade) {
      const y = Math.round(this.yOf(10 ** decade));
      pen.fillStyle = colorOf("rule");
      pen.fillRect(MARGINS.left, y, width, 1);
      pen.fillStyle = colorOf("faint");
      pen.fillText(formatRoundBytes(10 ** decade), MARGINS.left - 6, y);
    }
  }

  drawLabels(pen, width) {
    const y = WEIGHT_ROWS.height - 7;
    Object.assign(pen, { fillStyle: colorOf("faint"), textAlign: "left" });
    pen.fillText(this.layers[0].label, MARGINS.left, y);
    const end = this.layers.length * this.pitch;
    pen.textAlign = "right";
    if (end > width / 2) pen.fillText(this.layers.at(-1).label, MARGINS.left + end, y);

    const left = this.layers.indexOf(this.heaviest) * this.pitch;
    const isLate = left > width / 2;
    const bytes = weightOf(this.heaviest);
    Object.assign(pen, { fillStyle: colorOf("text"), textAlign: isLate ? "right" : "left" });
    const x = MARGINS.left + left + (isLate ? this.pitch : 0);
    pen.fillText(`${this.heaviest.label}: ${formatBytes(bytes)}`, x, this.yOf(bytes) - 8);
  }

  // Of the layers that share the mouse's pixel, the heaviest is the one that shows.
  linesAt({ offsetX }) {
    const indexAt = (x) =>
      Math.min(Math.max(Math.floor((x - MARGINS.left) / this.pitch), 0), this.layers.length - 1);
    const layer = heaviestOf(this.layers.slice(indexAt(offsetX), indexAt(offsetX + 0.99) + 1));
    const amounts = WEIGHT_KINDS.map(({ key, title }) => `${title}: ${formatBytes(layer[key])}`);
    return [layer.label, layer.output, ...amounts];
  }
}

export function drawWeights(section) {
  const explanation = add(section, "p.explanation");
  const canvas = add(section, "canvas", "", { role: "img" });
  const picture = new WeightsPicture(canvas);
  addKey(section, WEIGHT_KINDS);
  addCaption(
    section,
    "The layers stand in the order in which they run, and each line of the scale is ten times " +
      `the one below. Layers with under ${formatRoundBytes(data.weights.leastBytes)} are left out.`,
  );

  const { models } = data.weights;
  const choice = add(section.querySelector(".bar"), "select", "", { ariaLabel: "Model" });
  for (const { title } of models) add(choice, "option", title);
  choice.hidden = models.length < 2;
  choice.onchange = () => {
    const layers = models[choice.selectedIndex].layers.map(([label, output, stored, packed]) => (
      { label, output, stored, packed }
    ));
    picture.show(layers);
    const share = formatShare(weightOf(picture.heaviest), sumOf(layers, weightOf));
    canvas.ariaLabel =
      explanation.textContent =
        `${picture.heaviest.label} has ${share} of the weights in ${
          countOf(layers.length, "layer")
        }.`;
  };
  addTooltip(canvas, (event) => picture.linesAt(event));
  choice.onchange();
  for (const event of ["resize", "theme"]) listen(event, () => picture.draw());
}
