// One experiment's loads, run after run.

import { figure, frameFor, multiples, widthOf } from "./axes.js";
import { h } from "./dom.js";
import { address, outcomeText, paged } from "./parts.js";
import { clock, day, moment, t } from "./words.js";

const LOADS_AT_FIRST = 8;

export function trends(view, newestFirst) {
  const nodes = new Set(newestFirst.flatMap((run) => run.loads.map((load) => load.node)));
  const draw = (shown) => shown.map((node) => trend(view, node, newestFirst.toReversed()));
  return [
    nodes.size > 0 && h("p.faint", { key: "help" }, t("page.red_dots"), " ", t("page.trend_help")),
    paged(view, "trends", [...nodes], LOADS_AT_FIRST, draw),
  ];
}

/** Only successful requests count, or a target that refuses quickly would look like a speed-up. */
function trend(view, node, oldestFirst) {
  const loadOf = (run) => run.loads.find((load) => load.node === node);
  const runs = oldestFirst.filter(loadOf);
  const loads = runs.map(loadOf);
  const draw = (title, label, colour, value) =>
    chart(view, title, node, runs, { label, colour, values: loads.map(value) });
  const okRate = (load) => load.rps * (1 - load.error_rate / 100);
  const okLatency = (load) => ("ok_p95_ms" in load ? load.ok_p95_ms : load.p95_ms);
  return h(
    "section",
    { key: node },
    h("h2", `${t("page.trend")}: `, h("bdi", node)),
    draw(t("chart.throughput"), "ok_rps", "blue", okRate),
    draw(t("chart.latency"), "ok_p95_ms", "teal", okLatency),
    loads.some((load) => load.error_rate > 0) &&
      draw("error_rate (%)", "error_rate", "amber", (load) => load.error_rate),
  );
}

function chart(view, title, group, runs, line) {
  const { colour, values } = line;
  const frame = frameFor(view, { lines: [line] });
  const points = runs.map((run, place) => ({
    id: run.name,
    x: frame.x((place + 0.5) / runs.length),
  }));
  const join = (value, place) => {
    const move = Number.isFinite(values[place - 1]) ? "L" : "M";
    return Number.isFinite(value) ? `${move}${points[place].x} ${frame.y(value)}` : "";
  };
  const dot = (value, place) =>
    Number.isFinite(value) &&
    h(`circle.${runs[place].outcome === "passed" ? colour : "red"}`, {
      cx: points[place].x,
      cy: frame.y(value),
      r: frame.width / runs.length < 8 ? 2 : 4,
    });
  const describe = (place) => ({
    label: moment(runs[place].started_ms),
    notes: [outcomeText(runs[place])],
    href: address("run", { name: runs[place].name }),
  });
  const xTicks = timeTicks(runs, frame).map(([place, label]) => [points[place].x, label]);
  return figure(view, frame, { title, lines: [line], xTicks, group, points, describe }, [
    h(`path.${colour}`, { d: values.map(join).join("") }),
    values.map(dot),
  ]);
}

/** As many [place, label] as fit. A label has the day, the time or both, as it takes to differ. */
function timeTicks(runs, { x }) {
  const times = runs.map((run) => run.started_ms);
  const days = new Set(times.map(day)).size;
  const both = (time) => `${day(time)} ${clock(time)}`;
  const label = days === 1 ? clock : days === times.length ? day : both;
  const fitting = Math.max(1, Math.floor((x(1) - x(0)) / (widthOf(label(times[0])) + 24)));
  const places = multiples(Math.ceil(times.length / fitting), 0, times.length - 1);
  return places.map((place) => [place, label(times[place])]);
}
