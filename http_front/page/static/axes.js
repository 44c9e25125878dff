// What all charts share: their size, the scale of their values, the grid and the legend.

import { h } from "./dom.js";
import { pointing } from "./pointing.js";
import { language, number } from "./words.js";

const LEFT = 58,
  RIGHT = 14,
  BOTTOM = 22;
const PREFIXES = ["", "k", "M", "G", "T"];
const SCIENTIFIC = new Intl.NumberFormat(language, {
  notation: "scientific",
  numberingSystem: "latn",
});

/** The room of one chart. `x` places a share of its width, and `y` one of the lines' values. */
export function frameFor(view, { lines, mayBeLogarithmic, height = 150, top = 8 }) {
  // The paddings of `main` and of a section are those of report.css.
  const padding = matchMedia("(max-width: 600px)").matches ? 46 : 78;
  const width = Math.max(view.main.clientWidth - padding, 200);
  const bottom = height - BOTTOM;
  const values = lines.flatMap((line) => line.values);
  const { ticks, share } = scaleFor(values, mayBeLogarithmic);
  const x = (part) => round(LEFT + part * (width - LEFT - RIGHT));
  const y = (value) => round(bottom - share(value) * (bottom - top));
  return { width, height, top, bottom, ticks, x, y };
}

/** A whole chart around its `drawing`. Each of `xTicks` is [x, label]. See also `pointing`. */
export function figure(view, frame, spec, drawing) {
  const { title, lines, xTicks } = spec;
  const { width, height, x, y } = frame;
  const { attributes, cursor, readout } = pointing(view, frame, spec);
  const picture = h(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, "aria-label": title, ...attributes },
    frame.ticks.map((tick) => [
      h("line.grid", { x1: x(0), x2: x(1), y1: y(tick), y2: y(tick) }),
      h("text", { x: x(0) - 6, y: y(tick) + 4, "text-anchor": "end" }, tickLabel(tick)),
    ]),
    xTicks.map(([at, label]) => {
      const within = Math.min(at, width - widthOf(label) / 2);
      return h("text.tick", { x: within, y: height - 5, "text-anchor": "middle" }, label);
    }),
    h("g", drawing),
    cursor,
  );
  const keys = lines.map(({ label, colour }) => h(`span.key.${colour}`, label));
  const caption = h("figcaption", h("strong", title), h("span.keys", keys));
  return h("figure.chart", { key: title }, caption, h("div.plot", picture, readout));
}

/** About how many pixels a label takes. Characters of East Asian scripts are twice as wide. */
export function widthOf(label) {
  return 7 * (label.length + (label.match(/[\u2e80-\ud7ff]/g)?.length ?? 0));
}

/** `share` places a value between 0 at the bottom and 1 at the top. */
export function scaleFor(values, mayBeLogarithmic) {
  const known = values.filter(Number.isFinite);
  const low = Math.min(0, ...known);
  const high = Math.max(0, ...known) || (low ? 0 : 1);
  const least = Math.min(...known.filter((value) => value > 0));
  if (mayBeLogarithmic && high > 20 * least) {
    const first = Math.floor(Math.log10(least));
    const decades = Math.ceil(Math.log10(high)) - first;
    const ticks = multiples(1, 0, decades).map((power) => 10 ** (first + power));
    return { ticks, share: (value) => Math.max(0, (Math.log10(value) - first) / decades) };
  }
  const power = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => (high - low) / each <= 4);
  const [from, to] = [low * 1.15, high * 1.15];
  return { ticks: multiples(step, from, to), share: (value) => (value - from) / (to - from) };
}

export function multiples(step, from, to) {
  const first = Math.ceil(from / step - 1e-9);
  const length = Math.floor(to / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, place) => (first + place) * step);
}

/** A metric may have any size, and its axis has room for about seven characters. */
function tickLabel(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return SCIENTIFIC.format(value);
  const thousands = size < 1e6 ? 0 : Math.floor(Math.log10(size) / 3);
  return number(value / 1000 ** thousands) + PREFIXES[thousands];
}

function round(pixels) {
  return Math.round(pixels * 10) / 10;
}
