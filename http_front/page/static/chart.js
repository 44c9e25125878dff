// Line charts as SVG. The legend gives each line's value under the pointer.

import { h } from "./dom.js";
import { number } from "./words.js";

export const LEFT = 56,
  RIGHT = 18,
  BOTTOM = 22;
const SECONDS = [
  0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400,
];

/** Where the pointer is on the x axis that the charts of one `group` share. */
let pointer = null;

/**
 * Point i of each line holds from `edges[i]` to `edges[i + 1]`, and a missing value is a gap.
 * A line is {label, colour, values}, and a band {label, colour, from, to}. With `marks`, each
 * point is a dot in that colour, or else in its line's; without, the lines are drawn as steps.
 * A span is a band with a `row`, and is drawn as a bar along the top.
 * The axis is labelled as if it began at `start`.
 */
export function chart(view, spec) {
  const {
    title,
    group,
    edges,
    lines,
    tickLabel,
    pointLabel,
    bands = [],
    spans = [],
    marks,
    height = 150,
    start = 0,
  } = spec;
  const width = innerWidthOf(view.main);
  const top = bands.length ? 20 : 8; // The bands' labels stand above the lines.
  const end = edges.at(-1) || 1;
  const x = (value) => round(LEFT + (value / end) * (width - LEFT - RIGHT));
  const scale = scaleFor(
    lines.flatMap((line) => line.values),
    spec.mayBeLogarithmic,
  );
  const y = (value) => round(height - BOTTOM - scale.share(value) * (height - top - BOTTOM));
  const middle = (place) => x((edges[place] + edges[place + 1]) / 2);
  const pointed = pointer?.group === group ? edges.findIndex((edge) => edge > pointer.x) - 1 : -1;

  function path({ colour, values }) {
    const steps = values.map((value, place) => {
      if (!Number.isFinite(value)) return "";
      const move = Number.isFinite(values[place - 1]) ? "L" : "M";
      if (marks) return `${move}${middle(place)} ${y(value)}`;
      return `${move}${x(edges[place])} ${y(value)}H${x(edges[place + 1])}`;
    });
    const dot = (value, place) =>
      Number.isFinite(value) &&
      h(`circle.${marks[place] ?? colour}`, {
        cx: middle(place),
        cy: y(value),
        r: values.length > 100 ? 2 : 3,
      });
    return h("g", h(`path.${colour}`, { d: steps.join("") }), marks && values.map(dot));
  }

  function band({ label, colour, from, to }) {
    const wide = Math.max(x(to) - x(from), 1);
    const area = h(`rect.${colour}`, {
      x: x(from),
      y: top,
      width: wide,
      height: height - top - BOTTOM,
    });
    return h("g", area, wide > 7 * label.length && h("text", { x: x(from), y: top - 5 }, label));
  }

  function span({ label, colour, from, to, row }) {
    const d = `M${x(from)} ${top + 2 + 4 * row}h${Math.max(x(to) - x(from), 3)}`;
    return h(`path.span.${colour}`, { d }, h("title", label));
  }

  function point(event) {
    const across = event.clientX - event.currentTarget.getBoundingClientRect().left;
    pointer =
      event.type === "pointerleave"
        ? null
        : { group, x: ((across - LEFT) / (width - LEFT - RIGHT)) * end };
    view.draw();
  }

  const mostTicks = Math.max(2, Math.floor(width / 110));
  const xStep = marks
    ? Math.ceil(end / mostTicks)
    : SECONDS.find((step) => end / step <= mostTicks);
  const xTicks = multiples(xStep ?? end / mostTicks, start + (marks ? end - 1 : end)).filter(
    (tick) => tick >= start,
  );
  const picture = h(
    "svg",
    {
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": title,
      onpointermove: point,
      onpointerleave: point,
    },
    h("g", bands.map(band)),
    scale.ticks.map((tick) => [
      h("line.grid", { x1: LEFT, x2: width - RIGHT, y1: y(tick), y2: y(tick) }),
      h("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, number(tick)),
    ]),
    xTicks.map((tick) =>
      h(
        "text",
        { x: marks ? middle(tick) : x(tick - start), y: height - 5, "text-anchor": "middle" },
        tickLabel(tick),
      ),
    ),
    lines.map(path),
    h("g", spans.map(span)),
    pointed >= 0 &&
      h("line.cursor", { x1: middle(pointed), x2: middle(pointed), y1: top, y2: height - BOTTOM }),
  );
  const key = ({ label, colour, values }) =>
    h(`span.key.${colour}`, label, pointed >= 0 && h("b", ` ${number(values[pointed])}`));
  const where = pointed >= 0 && h("span.faint", pointLabel(pointed));
  return h(
    "figure.chart",
    { key: title },
    h("figcaption", h("strong", title), where, lines.map(key)),
    picture,
  );
}

/** The room inside a section of `main`, whose paddings are those of report.css. */
export function innerWidthOf(main) {
  const padding = matchMedia("(max-width: 600px)").matches ? 46 : 78;
  return Math.max(main.clientWidth - padding, 200);
}

/** `share` places a value between 0 at the bottom and 1 at the top. */
export function scaleFor(values, mayBeLogarithmic) {
  const positive = values.filter((value) => value > 0);
  const high = positive.length ? Math.max(...positive) : 1;
  const low = Math.min(...positive);
  if (mayBeLogarithmic && high > 20 * low) {
    const first = Math.floor(Math.log10(low));
    const decades = Math.ceil(Math.log10(high)) - first;
    const ticks = multiples(1, decades).map((power) => 10 ** (first + power));
    return { ticks, share: (value) => Math.max(0, (Math.log10(value) - first) / decades) };
  }
  const power = 10 ** Math.floor(Math.log10(high / 3));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => high / each <= 4);
  return { ticks: multiples(step, high * 1.15), share: (value) => value / (high * 1.15) };
}

function multiples(step, upTo) {
  return Array.from({ length: Math.floor(upTo / step + 1e-9) + 1 }, (_, place) => place * step);
}

function round(pixels) {
  return Math.round(pixels * 10) / 10;
}
