// A load's charts over time, with its faults and events. The host has worked out what they show.

import { figure, frameFor, multiples, widthOf } from "./axes.js";
import { h } from "./dom.js";
import { paged } from "./parts.js";
import { duration } from "./words.js";

const PANELS_AT_FIRST = 12;
const HEIGHTS = { rate: 150, latency: 170 };
const STRIP_HEIGHT = 22;
const TICK_SECONDS = [
  0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 43_200,
];

/** Point i of each line holds from `edges[i]` to `edges[i + 1]`. `start` is on the run's clock. */
export function timeline(view, node, { edges, panels, strips: all }, start) {
  const end = edges.at(-1);
  const strips = all
    .map((strip) => ({ ...strip, marks: strip.marks.filter(({ colour }) => colour !== "rule") }))
    .filter(({ marks }) => marks.length);
  const nameOf = (strip, mark) => (strip.is_fault ? `${strip.name}: ${mark.label}` : mark.label);

  function describe(place) {
    const isThen = (mark) => mark.start < edges[place + 1] && mark.end > edges[place];
    const notes = strips.flatMap((strip) =>
      strip.marks.filter(isThen).map((mark) => nameOf(strip, mark)),
    );
    return { label: duration(start + edges[place]), notes: [...new Set(notes)] };
  }

  /** Only the first chart has the strips above it, and names the faults and events. */
  function chart({ kind, title, lines }, place) {
    const above = place ? [] : strips;
    const room = above.length * STRIP_HEIGHT;
    const frame = frameFor(view, {
      lines,
      mayBeLogarithmic: kind === "latency",
      height: (HEIGHTS[kind] ?? 110) + room,
      top: 8 + room,
    });
    const x = (seconds) => frame.x(seconds / end);
    const step = TICK_SECONDS.find((each) => end / each <= Math.max(4, frame.width / 110)) ?? end;
    const spec = {
      title,
      lines,
      xTicks: multiples(step, start, start + end).map((at) => [x(at - start), duration(at)]),
      group: node,
      points: edges.slice(1).map((edge, id) => ({ id, x: x((edges[id] + edge) / 2) })),
      describe: place ? (at) => ({ ...describe(at), notes: [] }) : describe,
    };
    return figure(view, frame, spec, [
      strips.map((strip) => behind(strip, frame, x)),
      above.map((strip, row) => bars(strip, (row + 1) * STRIP_HEIGHT - 3, frame, x, nameOf)),
      lines.map(({ colour, values }) =>
        h(`path.${colour}`, { d: steps(values, edges.map(x), frame.y) }),
      ),
    ]);
  }
  return h(
    "div",
    { key: "timeline" },
    paged(view, `charts ${node}`, panels, PANELS_AT_FIRST, (shown) => shown.map(chart)),
  );
}

/** Each value holds for its whole time, so it is drawn as a step. A missing one is a gap. */
function steps(values, xs, y) {
  const step = (value, place) => {
    const move = Number.isFinite(values[place - 1]) ? "L" : "M";
    return Number.isFinite(value) ? `${move}${xs[place]} ${y(value)}H${xs[place + 1]}` : "";
  };
  return values.map(step).join("");
}

/** A fault shades the chart, and an event has a dotted line at each end. */
function behind({ is_fault, marks }, { top, bottom }, x) {
  const shade = ({ colour, start, end }) =>
    h(`rect.${colour}`, { x: x(start), y: top, width: x(end) - x(start), height: bottom - top });
  const rule = ({ colour, start, end }) => {
    const edges = x(end) - x(start) > 4 ? [start, end] : [start];
    return h(`path.edge.${colour}`, {
      d: edges.map((at) => `M${x(at)} ${top}V${bottom}`).join(""),
    });
  };
  if (is_fault) return marks.map(shade);
  return marks.length <= 10 && marks.map(rule); // More would hide the chart.
}

/** A bar for each mark, under its name where the one before leaves room for that. */
function bars(strip, y, frame, x, nameOf) {
  let taken = -1;
  return strip.marks.map((mark) => {
    const d = `M${x(mark.start)} ${y}h${Math.max(x(mark.end) - x(mark.start), 3)}`;
    const name = nameOf(strip, mark);
    const left = Math.max(0, Math.min(x(mark.start), frame.width - widthOf(name)));
    const hasRoom = left > taken;
    if (hasRoom) taken = left + widthOf(name);
    return [
      h(`path.span.${mark.colour}`, { d }),
      hasRoom && h("text.mark", { x: left, y: y - 6 }, name),
    ];
  });
}
