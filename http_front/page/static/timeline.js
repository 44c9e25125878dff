// A load's charts over time, with the run's faults behind them.

import { chart } from "./chart.js";
import { duration, t } from "./words.js";

const MAX_POINTS = 600;
const MAX_BANDS = 200;
const MAX_SCRAPED = 4;
const EVENT_COLOURS = { errors: "red", silent: "red", recovered: "teal", steered: "blue" };
const TINTS = ["amber", "teal", "purple"];
/** A shorter time holds too few requests to give a rate. */
const SLIVER_S = 0.05;

export function timeline(view, run, node, load, isLive) {
  const { edges, points, sendingEnd, merged } = pointsOf(load, isLive);
  if (!points.length) return null;
  const end = edges.at(-1);

  const perSecond = (until, count) =>
    points.map((rows, place) => {
      const length = Math.min(edges[place + 1], until) - edges[place];
      const total = rows.reduce((sum, row) => sum + count(row), 0);
      return length > SLIVER_S || !place ? total / length : NaN;
    });
  // Where rows were merged, the highest is drawn, so that a spike stays visible.
  const highest = (rows, key) => Math.max(...rows.map((row) => row[key] ?? -Infinity));
  const line = (label, colour, values) => ({ label, colour, values });
  const level = (label, colour, key) =>
    line(
      label,
      colour,
      points.map((rows) => highest(rows, key)),
    );
  const beside = (label, colour, rows, key) => {
    const rowsAt = (place) => rows.slice(place * merged, (place + 1) * merged);
    return line(
      label,
      colour,
      points.map((_, place) => highest(rowsAt(place), key)),
    );
  };
  const usage = (label, key) => beside(label, "teal", load.watched.seconds, key);
  const scraped = ({ series, values }) => {
    const rows = values.map((value) => ({ value }));
    return draw(series, [beside("scrape", "purple", rows, "value")], { height: 100 });
  };
  const bands = load.started_ms ? faultsOf(run, load.started_ms, end) : [];
  const draw = (title, lines, more) =>
    lines.some((each) => each && each.values.some(Number.isFinite)) &&
    chart(view, {
      title,
      group: node,
      edges,
      bands,
      spans: eventsOf(load, end),
      lines: lines.filter(Boolean),
      start: load.start_s,
      tickLabel: duration,
      pointLabel: (place) => duration(load.start_s + edges[place]),
      ...more,
    });

  const isPaced = !["max", "users"].includes(load.profile?.shape);
  const rates = [
    isPaced &&
      line(
        t("chart.asked"),
        "asked",
        perSecond(sendingEnd, (row) => row.sent + row.missed),
      ),
    line(
      t("chart.achieved"),
      "blue",
      perSecond(end, (row) => row.answered ?? row.sent),
    ),
    load.failed > 0 &&
      line(
        t("outcome.failed"),
        "red",
        perSecond(sendingEnd, (row) => row.failed),
      ),
    load.missed > 0 &&
      line(
        t("page.missed"),
        "amber",
        perSecond(sendingEnd, (row) => row.missed),
      ),
  ];
  const latencies = load.seconds.some((row) => row.p50_ms)
    ? [
        level("p99", "purple", "p99_ms"),
        level("p95", "teal", "p95_ms"),
        level("p50", "blue", "p50_ms"),
      ]
    : [level("mean", "blue", "mean_ms")];
  return [
    draw(t("chart.rate"), rates),
    draw(t("chart.latency"), latencies, { height: 170, mayBeLogarithmic: true }),
    draw(t("chart.users"), [level("users", "teal", "users")], { height: 100 }),
    load.watched && draw("CPU (%)", [usage(load.watched.name, "cpu_percent")], { height: 100 }),
    load.watched &&
      draw(t("chart.memory"), [usage(load.watched.name, "memory_mb")], { height: 100 }),
    ...(load.scraped?.moved ?? []).slice(0, MAX_SCRAPED).map(scraped),
  ];
}

/** The rows that are worth drawing, merged into points, with the time at which each begins. */
function pointsOf(load, isLive) {
  const perRow = load.seconds_per_row || 1;
  const lasted = load.duration_ms / 1000;
  const sendingEnd = load.sent / (load.offered_rps || load.rps) || lasted;
  const hasAnswers = load.seconds.some((row) => Number.isFinite(row.answered));
  // A row that is still filling, or holds only the last few answers, would look like a dip.
  const due = Math.max(1, Math.ceil(sendingEnd / perRow - 0.1));
  const whenEnded = hasAnswers ? Math.max(due, Math.round(lasted / perRow)) : due;
  const rows = load.seconds.slice(0, isLive ? Math.floor(lasted / perRow + 0.01) : whenEnded);
  const merged = Math.ceil(rows.length / MAX_POINTS);
  const points = [];
  for (let first = 0; first < rows.length; first += merged)
    points.push(rows.slice(first, first + merged));
  const end = Math.min(hasAnswers ? lasted : sendingEnd, rows.length * perRow);
  return {
    edges: [...points.map((_, place) => place * merged * perRow), end],
    points,
    sendingEnd,
    merged,
  };
}

/** The load's own events, in seconds since it began. Each kind has a row. */
function eventsOf(load, end) {
  const own = load.events.filter(({ kind }) => kind !== "phase" && kind !== "outage");
  const kinds = [...new Set(own.map(({ kind }) => kind))];
  return own.map(({ kind, from_s, to_s }) => ({
    label: t(`chart.${kind}`),
    colour: EVENT_COLOURS[kind] ?? "purple",
    from: Math.min((kind === "recovered" ? to_s : from_s) - load.start_s, end),
    to: Math.min(to_s - load.start_s, end),
    row: kinds.indexOf(kind),
  }));
}

/** The relays' phases and the emulators' outages, in seconds since the load began. */
function faultsOf(run, beganMs, end) {
  const stretch = (label, colour, fromMs, toMs) => ({
    label,
    colour,
    from: Math.max(0, (fromMs - beganMs) / 1000),
    to: Math.min(end, (toMs - beganMs) / 1000),
  });
  const profiles = [
    ...new Set(run.impairments.flatMap((relay) => relay.phases.map((each) => each.profile))),
  ];
  const faulty = profiles.filter((profile) => profile !== "clean");
  const phases = run.impairments.flatMap(({ phases, opened_ms }) =>
    phases
      .filter(({ profile }) => faulty.includes(profile))
      .map(({ profile, from_ms, to_ms }) =>
        stretch(
          profile,
          TINTS[faulty.indexOf(profile) % TINTS.length],
          opened_ms + from_ms,
          opened_ms + to_ms,
        ),
      ),
  );
  const outages = run.emulators.flatMap((emulator) =>
    emulator.outages.map(({ from_ms, to_ms }) => stretch(t("chart.outage"), "red", from_ms, to_ms)),
  );
  return [...phases, ...outages].filter(({ from, to }) => to > from).slice(-MAX_BANDS);
}
