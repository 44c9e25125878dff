// Stored runs: searching them, and ticking some to compare or delete.

import { invoke } from "./api.js";
import { h } from "./dom.js";
import { address, deleteRuns, notices, outcomeBadge, runLink, table } from "./parts.js";
import { trends } from "./trend.js";
import { facts, language, moment, number, t } from "./words.js";

const PAGE_SIZE = 50;
const TREND_SIZE = 200;
/** The most that the host lists in one answer. */
const MAX_LISTING = 500;
const TYPING_MS = 200;
const NUMBERS = ["rps", "p95_ms", "error_rate"];
const OUTCOMES = ["passed", "failed", "stopped", "interrupted"];
const VERDICTS = ["regression", "not_worse", "inconclusive"];

export function runs(view, query) {
  const experiment = query.get("experiment");
  const pageSize = experiment ? TREND_SIZE : PAGE_SIZE;
  const firstSearch = query.get("search") ?? "";
  const { kept } = view;
  kept.wanted ??= pageSize;
  /** For each ticked run, the side that the user moved it to, or else "". */
  kept.ticks ??= {};
  let search = firstSearch;
  let listed, warnings, hasOlder, typing;

  async function fetch() {
    const { wanted } = kept;
    const listing = await newest(wanted + 1, { experiment, ...matching(search.trim()) });
    listed = listing.runs.slice(0, wanted);
    hasOlder = listing.runs.length > wanted;
    warnings = listing.warnings;
  }

  function type({ target }) {
    search = target.value;
    view.readdress(address("runs", { experiment, search }));
    clearTimeout(typing);
    typing = setTimeout(() => view.refresh(), TYPING_MS);
  }

  function showOlder() {
    kept.wanted += pageSize;
    view.refresh();
  }

  function tick({ name }, side) {
    if (side === null) delete kept.ticks[name];
    else kept.ticks[name] = side;
    view.draw();
  }

  function row(run, side) {
    const name = `${run.experiment}, ${moment(run.started_ms)}`;
    const box = {
      type: "checkbox",
      checked: run.name in kept.ticks,
      "aria-label": name,
      onchange: ({ target }) => tick(run, target.checked ? "" : null),
    };
    const mover = {
      type: "button",
      title: t("page.other_side"),
      onclick: () => tick(run, side === "a" ? "b" : "a"),
    };
    const value = (key, load) => {
      const isNamed = key === NUMBERS[0] && run.loads.length > 1;
      return h("div", isNamed && [h("bdi.faint", load.node), " "], number(load[key]));
    };
    const trend = { href: address("runs", { experiment: run.experiment }) };
    return h(
      "tr",
      { key: run.name },
      h("td.tick", h("input", box), side && h("button.side", mover, side)),
      h("td.grow", runLink(run)),
      h("td.short", outcomeBadge(run)),
      NUMBERS.map((key) =>
        h(
          "td.number",
          run.loads.map((load) => value(key, load)),
        ),
      ),
      h("td.short.last", !experiment && run.loads.length > 0 && h("a", trend, t("page.trend"))),
    );
  }

  /** A tick counts only while its run is listed. Enter in a box compares. */
  function list() {
    const ticked = listed.filter(({ name }) => name in kept.ticks);
    const sides = sidesOf(ticked, kept.ticks);
    const [a, b] = ["a", "b"].map((side) =>
      [...sides.keys()].filter((name) => sides.get(name) === side),
    );
    function onsubmit(event) {
      event.preventDefault();
      location.hash = address("compare", { a: a.join(), b: b.join() });
    }
    // It stays able to hold the focus once the ticked runs are gone.
    const remove = {
      type: "button",
      "aria-disabled": String(!ticked.length),
      onclick: view.act(() => ticked.length && deleteRuns(ticked)),
    };
    const actions = h(
      `div.row.actions.${ticked.length ? "pinned" : ""}`,
      h("button.primary", { disabled: !a.length || !b.length }, t("page.compare")),
      h("span.faint", t("page.sides", { a: a.length, b: b.length })),
      !facts.watched && h("button", remove, t("page.delete")),
    );
    const headings = [
      h("td"),
      ["label.experiment", "label.outcome"].map((key) => h("th", t(key))),
      NUMBERS.map((name) => h("th.number", name)),
      h("td"),
    ];
    const rows = listed.map((run) => row(run, sides.get(run.name)));
    return h(
      "form.runs",
      { onsubmit },
      h("p.faint", t("page.pick_sides")),
      actions,
      table(headings, rows),
    );
  }

  const searchBox = {
    type: "search",
    value: firstSearch,
    placeholder: t("page.search"),
    "aria-label": t("page.search"),
    oninput: type,
  };
  const render = () => [
    h("h1", h("bdi", experiment ?? t("page.runs"))),
    notices(warnings),
    experiment && trends(view, listed),
    h(
      "section",
      { key: " list" },
      h("div.row", h("input", searchBox)),
      listed.length ? list() : h("p.empty", t(search ? "page.no_match" : "page.no_runs")),
      hasOlder &&
        h(
          "p.row.more",
          { key: "more" },
          h("span.faint", t("page.only_newest", { runs: listed.length })),
          h("button", { onclick: showOlder }, t("page.older")),
        ),
    ),
  ];
  view.keep(fetch, render);
}

async function newest(count, filter, before = "") {
  const limit = Math.min(count, MAX_LISTING);
  const { runs, warnings } = await invoke("runs_list", { ...filter, limit, before });
  if (runs.length < limit || limit === count) return { runs, warnings };
  const older = await newest(count - limit, filter, runs.at(-1).name);
  return { runs: [...runs, ...older.runs], warnings: [...warnings, ...older.warnings] };
}

/** A search finds the names and outcomes that rows show, or a run's name that was pasted. */
function matching(text) {
  if (!text || /^(run|gate)-\d+-/i.test(text)) return { search: text };
  const folded = (words) => words.toLocaleLowerCase(language);
  const named = (topic, all) =>
    all.filter((each) => folded(t(`${topic}.${each}`)).includes(folded(text)));
  return { title: text, outcomes: [...named("outcome", OUTCOMES), ...named("verdict", VERDICTS)] };
}

/** Each run's side by its name: the older half is a, unless the user has moved a run. */
function sidesOf(newestFirst, moved) {
  const runs = newestFirst.filter((run) => !run.gate).toReversed();
  const side = (name, place) => moved[name] || (place < runs.length / 2 ? "a" : "b");
  return new Map(runs.map(({ name }, place) => [name, side(name, place)]));
}
