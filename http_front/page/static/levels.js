// A sweep's levels, or a capacity search's trials, as latency against throughput.

import { BOTTOM, LEFT, RIGHT, innerWidthOf, scaleFor } from "./chart.js";
import { h } from "./dom.js";
import { table } from "./parts.js";
import { number, t } from "./words.js";

const HEIGHT = 220,
  TOP = 20;
const LINES = { p95_ms: "teal", p50_ms: "blue" };

/** The host has chosen the points. A level that failed is a red dot. */
export function levelsChart(view, { points, sweep }) {
  const width = innerWidthOf(view.main);
  const across = scaleFor(points.map((each) => each.ok_rps));
  const up = scaleFor(
    points.flatMap((each) => [each.p50_ms, each.p95_ms]),
    true,
  );
  const x = (rps) => LEFT + across.share(rps) * (width - LEFT - RIGHT);
  const y = (ms) => HEIGHT - BOTTOM - up.share(ms) * (HEIGHT - TOP - BOTTOM);
  const line = ([key, colour]) => [
    h(`path.${colour}`, { d: `M${points.map((each) => [x(each.ok_rps), y(each[key])]).join("L")}` }),
    points.map((each) =>
      h(`circle.${each.held ? colour : "red"}`, {
        cx: x(each.ok_rps),
        cy: y(each[key]),
        r: each.is_found ? 6 : 3,
      }),
    ),
  ];
  const name = (each) =>
    each.is_found && `${t(sweep ? "label.knee" : "label.capacity")} ${number(each.level)}`;
  const label = (each) =>
    h(
      "text",
      { x: x(each.ok_rps) - 6, y: y(each.p95_ms) - 8, "text-anchor": "end" },
      name(each) || (sweep && number(each.level)),
    );
  const title = t("report.against_throughput");
  return h(
    "figure.chart",
    { key: "levels" },
    h(
      "figcaption",
      h("strong", title),
      h("span.faint", `${t("chart.latency")} · ${t("chart.throughput")}`),
      Object.entries(LINES).map(([key, colour]) => h(`span.key.${colour}`, key.slice(0, 3))),
    ),
    h(
      "svg",
      { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": title },
      up.ticks.map((tick) => [
        h("line.grid", { x1: LEFT, x2: width - RIGHT, y1: y(tick), y2: y(tick) }),
        h("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, number(tick)),
      ]),
      across.ticks.map((tick) =>
        h("text", { x: x(tick), y: HEIGHT - 5, "text-anchor": "middle" }, number(tick)),
      ),
      Object.entries(LINES).map(line),
      points.map(label),
    ),
  );
}

/** The table comes worded. Its last column has remarks, and all the others numbers. */
export function levelsTable({ title, table: [headings, ...rows] }) {
  const cells = (tag, row) =>
    row.map((text, place) => h(place < row.length - 1 ? `${tag}.number` : tag, text));
  const body = rows.map((row) => h("tr", cells("td", row)));
  return h("div", { key: "sweep" }, h("h3", title), table(cells("th", headings), body));
}
