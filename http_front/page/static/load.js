// One load of a run: its figures, charts, steps, thresholds and failures.

import { h } from "./dom.js";
import { levelsChart, levelsTable } from "./levels.js";
import { badge, counted, factLine, figures, numberCell, numbersTable, paged } from "./parts.js";
import { steerForm } from "./steer.js";
import { timeline } from "./timeline.js";
import { amount, duration, number, t } from "./words.js";

const SIGNS = { lt: "<", le: "≤", gt: ">", ge: "≥" };
const STEP_KEYS = ["sent", "ok", "failed", "rps", "error_rate", "p50_ms", "p95_ms", "p99_ms"];
const DELIVERY_KEYS = ["expected", "delivered", "lost", "duplicated", "p50_ms", "p95_ms", "p99_ms"];
const METRIC_KEYS = ["count", "min", "mean", "p50", "p95", "p99", "max"];
const TRIAL_KEYS = ["rate", "p95_ms", "p99_ms", "error_rate", "missed"];
const ROWS_AT_FIRST = 20;

export function loadSection(view, run, step) {
  const { load, node_id: node } = step;
  const isLive = run.outcome === "running" && step.state === "load";
  const held = (isHeld) => badge("state", isHeld ? "passed" : "failed");
  const part = (key, ...content) => h("div", { key }, h("h3", t(key)), content);
  const some = (key, items, draw) => paged(view, `${key} ${node}`, items, ROWS_AT_FIRST, draw);
  const byStep = (parts) =>
    numbersTable(
      parts.map((each) => [each.step, each]),
      STEP_KEYS,
    );
  const commonest = Object.entries(load.statuses).sort((a, b) => b[1] - a[1]);
  const charts = run.charts[node];
  const { started, completed, failed, unfinished } = load.journeys ?? {};
  return h(
    "section",
    { key: node },
    h(
      "h2",
      node,
      " ",
      h("bdi.faint", load.target),
      " ",
      load.limited_by && h("span.badge.notice", t(`report.limited_by_${load.limited_by}`)),
      " ",
      load.latencies_ours && h("span.badge.notice", t("report.latencies_ours")),
    ),
    Number.isFinite(charts.left_s) && timeLeft(load, charts),
    load.happened.length > 0 &&
      part(
        "report.events",
        h(
          "ul.events",
          load.happened.map((line) => h("li", line)),
        ),
      ),
    figures([
      [
        t("label.capacity"),
        load.capacity?.capacity_rps,
        load.capacity?.limited_by === "target" ? "/s" : "/s +",
      ],
      [t("label.knee"), load.sweep?.knee, load.sweep?.of],
      [t("label.sent"), load.sent],
      ["rps", load.rps, "/s"],
      ["p50", load.p50_ms, "ms"],
      ["p95", load.p95_ms, "ms"],
      ["p99", load.p99_ms, "ms"],
      ["error_rate", load.error_rate, "%"],
      [t("page.missed"), load.missed],
    ]),
    isLive && load.recent && lastSecond(load.recent),
    isLive && !load.capacity && !load.sweep && steerForm(view, run.job_id, node, load),
    !isLive && load.facts.map((line) => factLine(line)),
    load.points.length > 0 && levelsChart(view, node, load),
    load.sweep && levelsTable(load.sweep),
    timeline(view, node, charts, load.start_s),
    load.steps.length > 0 &&
      part(
        "report.by_step",
        byStep(load.steps),
        load.journeys &&
          factLine(t("report.journeys"), counted({ started, completed, failed, unfinished })),
      ),
    load.groups.length > 0 && part("report.groups", byStep(load.groups)),
    Object.keys(load.metrics).length > 0 &&
      part("report.metrics", numbersTable(Object.entries(load.metrics), METRIC_KEYS)),
    load.stream && part("report.stream", stream(load.stream)),
    load.delivery && part("report.delivery", numbersTable([["", load.delivery]], DELIVERY_KEYS)),
    load.capacity &&
      part(
        "report.trials",
        numbersTable(
          load.capacity.trials.map((each) => [held(each.held), each]),
          TRIAL_KEYS,
        ),
      ),
    h(
      "div.columns",
      { key: "columns" },
      load.thresholds.length > 0 && part("report.thresholds", thresholds(load.thresholds, isLive)),
      load.sent > 0 &&
        part(
          "report.statuses",
          some("statuses", commonest, (shown) => statuses(shown, load)),
        ),
    ),
    load.failures.length > 0 &&
      part(
        "report.failures",
        some("failures", load.failures, (shown) => shown.map(failure)),
      ),
  );
}

/** A sweep or a search does not tell beforehand how many levels it will take. */
function timeLeft({ duration_ms, sweep, capacity }, { left_s, may_end_early }) {
  const ofWhole = may_end_early ? "page.left_at_most" : "page.left";
  const text = t(sweep || capacity ? "page.left_of_level" : ofWhole, {
    time: duration(Math.ceil(left_s)),
  });
  const bar = { value: duration_ms, max: duration_ms + 1000 * left_s, "aria-label": text };
  return h("p.row.time-left", { key: "left" }, h("progress", bar), text);
}

function stream({ events, events_per_s, first_event, between_events, tokens }) {
  const all = { first_event, between_events, per_token: tokens?.per_token };
  const rows = Object.entries(all).filter(([, times]) => times);
  return [
    factLine(counted({ events, events_per_s })),
    numbersTable(rows, ["p50_ms", "p95_ms", "p99_ms", "max_ms"]),
  ];
}

function lastSecond({ rps, p95_ms, failed, missed, in_flight, waiting_ms, users }) {
  const rate = `${t("page.last_second")}: ${amount(rps, "/s")}`;
  return factLine(rate, counted({ p95_ms, failed, missed, in_flight, waiting_ms, users }));
}

/** While the load runs, these are how the thresholds stand so far. */
function thresholds(results, isLive) {
  const row = ({ step, metric, op, value, actual, held }) => {
    const key = isLive
      ? held
        ? "page.holding"
        : "page.not_holding"
      : held
        ? "state.passed"
        : "state.failed";
    return h(
      "tr",
      h("td", h("bdi", step && `${step}: `, `${metric} ${SIGNS[op]} ${number(value)}`)),
      numberCell(number(actual)),
      h("td.short", h(`span.badge.${held ? "passed" : "failed"}`, t(key))),
    );
  };
  return h("table", results.map(row));
}

function statuses(counts, load) {
  const row = ([status, count]) =>
    h(
      "tr",
      h("td", status),
      h("td.number", number(count)),
      h("td.number.short", amount((100 * count) / load.sent, "%")),
    );
  return h("table", counts.map(row));
}

function failure(each) {
  const between = ({ count, first_s, last_s }) =>
    h(
      "bdi.faint",
      { dir: "ltr" },
      ` ${number(count)} × · ${number(first_s)} – ${number(last_s)} s`,
    );
  const sample = (one) => {
    const headers = (one.headers ?? []).map(([name, value]) => `${name}: ${value}`);
    const sender = one.user && JSON.stringify({ user: one.user, rows: one.rows });
    const traceId = one.trace_id && `trace_id ${one.trace_id}`;
    const parts = [sender, one.request, traceId, headers.join("\n"), one.body, one.error?.message];
    const whole = parts.filter(Boolean);
    const gist = (one.error?.message || one.body || one.request).slice(0, 120);
    return h(
      "details.sample",
      h("summary", h("code", gist), between(one)),
      h("pre", whole.join("\n\n")),
    );
  };
  const heading = h("p", h("span.badge.failed", each.status), " ", each.step, between(each));
  return h("div", { key: `${each.step} ${each.status}` }, heading, each.samples.map(sample));
}
