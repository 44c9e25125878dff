// A sweep's levels, or a capacity search's trials, as latency against throughput.

import { figure, frameFor, scaleFor, widthOf } from "./axes.js";
import { h } from "./dom.js";
import { numberCell, table } from "./parts.js";
import { amount, number, t } from "./words.js";

const COLOURS = { p95_ms: "teal", p50_ms: "blue" };

/** The host has chosen the levels. One that failed is a red dot. */
export function levelsChart(view, node, { points: levels, sweep }) {
  const line = ([label, colour]) => ({ label, colour, values: levels.map((each) => each[label]) });
  const lines = Object.entries(COLOURS).map(line);
  const frame = frameFor(view, { lines, mayBeLogarithmic: true, height: 220, top: 20 });
  const across = scaleFor(levels.map((each) => each.ok_rps));
  const x = (rps) => frame.x(across.share(rps));
  const points = levels.map((each) => ({ id: each.level, x: x(each.ok_rps) }));
  const drawn = ({ colour, values }) => [
    h(`path.${colour}`, { d: `M${values.map((ms, at) => [points[at].x, frame.y(ms)]).join("L")}` }),
    levels.map(({ held, is_found }, at) =>
      h(`circle.${held ? colour : "red"}`, {
        cx: points[at].x,
        cy: frame.y(values[at]),
        r: is_found ? 6 : 3,
      }),
    ),
  ];
  const found = t(sweep ? "label.knee" : "label.capacity");
  // Trials lie too close together for each to have its label.
  const label = ({ is_found, level, p95_ms }, at) => {
    const text = is_found ? `${found} ${number(level)}` : number(level);
    const where = { x: Math.max(points[at].x - 6, widthOf(text)), y: frame.y(p95_ms) - 8 };
    return (is_found || sweep) && h("text", { ...where, "text-anchor": "end" }, text);
  };
  const spec = {
    title: t("report.against_throughput"),
    lines,
    xTicks: across.ticks.map((tick) => [x(tick), amount(tick, "/s")]),
    group: `levels ${node}`,
    points,
    describe: (at) => ({
      label: `${sweep?.of ?? "rate"} ${number(levels[at].level)}`,
      notes: [`ok_rps ${number(levels[at].ok_rps)}`],
    }),
  };
  return figure(view, frame, spec, [lines.map(drawn), levels.map(label)]);
}

/** The table comes worded. Its last column has remarks, and all the others numbers. */
export function levelsTable({ title, table: [headings, ...rows] }) {
  const head = [headings.slice(0, -1).map((name) => h("th.number", name)), h("td")];
  const row = (texts) => h("tr", texts.slice(0, -1).map(numberCell), h("td", texts.at(-1) || null));
  return h("div", { key: "sweep" }, h("h3", title), table(head, rows.map(row)));
}
