// Stored runs: searching them, one experiment's trend, and picking two sides to compare.

import { invoke } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { address, badge, notices, outcomeBadge, table } from "./parts.js";
import { day, moment, number, t } from "./words.js";

const PAGE_SIZE = 50;
const TREND_SIZE = 200;
const MAX_TRENDS = 4;
const TYPING_MS = 200;

export function runs(view, query) {
  const experiment = query.get("experiment");
  const limit = experiment ? TREND_SIZE : PAGE_SIZE;
  const sides = { a: new Set(), b: new Set() };
  const firstSearch = query.get("search") ?? "";
  let search = firstSearch;
  let listed = [],
    warnings = [],
    hasOlder = false,
    wantsOlder = false,
    typing;

  async function fetch() {
    const before = wantsOlder ? listed.at(-1).name : "";
    wantsOlder = false;
    const listing = await invoke("runs_list", { experiment, limit, search, before });
    listed = before ? [...listed, ...listing.runs] : listing.runs;
    warnings = listing.warnings;
    hasOlder = listing.runs.length === limit;
    return false;
  }

  function type({ target }) {
    search = target.value;
    view.readdress(address("runs", { experiment, search }));
    clearTimeout(typing);
    typing = setTimeout(() => view.refresh(), TYPING_MS);
  }

  function showOlder() {
    wantsOlder = true;
    view.refresh();
  }

  function compare() {
    location.hash = address("compare", { a: [...sides.a].join(), b: [...sides.b].join() });
  }

  function sideBox(side, { name }) {
    function onchange({ target }) {
      if (target.checked) sides[side].add(name);
      else sides[side].delete(name);
      view.draw();
    }
    const box = {
      type: "checkbox",
      checked: sides[side].has(name),
      "aria-label": `${side}: ${name}`,
      onchange,
    };
    return h("td.short", h("input", box));
  }

  function row(run) {
    const cell = (key, more = "") =>
      h(
        `td.number.${more}`,
        run.loads.map((load) => h("div", number(load[key]))),
      );
    const trend = { href: address("runs", { experiment: run.experiment }) };
    return h(
      "tr",
      { key: run.name },
      run.gate ? [h("td"), h("td")] : [sideBox("a", run), sideBox("b", run)],
      h(
        "td",
        h("a", { href: address("run", { name: run.name }) }, run.experiment),
        h("div.faint", moment(run.started_ms)),
      ),
      h("td.short", run.gate ? badge("verdict", run.gate) : outcomeBadge(run)),
      cell("rps", "roomy"),
      cell("p95_ms", "roomy"),
      cell("error_rate", "roomy"),
      !experiment && h("td.short.roomy", run.loads.length > 0 && h("a", trend, t("page.trend"))),
    );
  }

  const headings = [
    ["a", "b", t("label.experiment"), t("label.outcome")].map((name) => h("th", name)),
    ["rps", "p95_ms", "error_rate"].map((name) => h("th.number.roomy", name)),
    !experiment && h("td.roomy"),
  ];
  const render = () => [
    h("h1", experiment ?? t("page.runs")),
    notices(warnings),
    experiment && trends(view, listed.toReversed()),
    h(
      "section",
      { key: " list" },
      h(
        "div.row",
        h("input", {
          type: "search",
          value: firstSearch,
          placeholder: t("page.search"),
          "aria-label": t("page.search"),
          oninput: type,
        }),
        h(
          "button.primary",
          { disabled: !sides.a.size || !sides.b.size, onclick: compare },
          t("page.compare"),
        ),
      ),
      h("p.faint", t("page.pick_sides", { a: sides.a.size, b: sides.b.size })),
      listed.length
        ? table(headings, listed.map(row))
        : h("p.empty", t(search ? "page.no_match" : "page.no_runs")),
      hasOlder && h("p", h("button", { onclick: showOlder }, t("page.older"))),
    ),
  ];
  view.keep(fetch, render);
}

/** Throughput and p95 of each load, run after run. A run that did not pass is a red dot. */
function trends(view, oldestFirst) {
  const nodes = new Set(
    oldestFirst.toReversed().flatMap((run) => run.loads.map((load) => load.node)),
  );
  return [...nodes].slice(0, MAX_TRENDS).map((node) => {
    const loadOf = (run) => run.loads.find((load) => load.node === node);
    const runs = oldestFirst.filter(loadOf);
    const draw = (title, key, colour) =>
      chart(view, {
        title,
        group: node,
        edges: [...runs.keys(), runs.length],
        lines: [{ label: key, colour, values: runs.map((run) => loadOf(run)[key]) }],
        marks: runs.map((run) => (run.outcome === "passed" ? null : "red")),
        tickLabel: (place) => day(runs[place].started_ms),
        pointLabel: (place) =>
          `${moment(runs[place].started_ms)} · ${t(`outcome.${runs[place].outcome}`)}`,
      });
    return h(
      "section",
      { key: node },
      h("h2", `${t("page.trend")}: ${node}`),
      draw(t("chart.rate"), "rps", "blue"),
      draw(t("chart.latency"), "p95_ms", "teal"),
      h("p.faint", t("page.red_dots")),
    );
  });
}
