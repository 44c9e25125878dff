// Small parts that several views have.

import { invoke } from "./api.js";
import { h } from "./dom.js";
import { language, number, t } from "./words.js";

/** The address of a view. */
export function address(view, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return `#/${view}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

/** The address of a run's report page, or of a pair's. */
export function reportAddress(sides) {
  return `api/report?${new URLSearchParams({ ...sides, lang: language })}`;
}

/** `topic` is outcome, state or verdict. */
export function badge(topic, value) {
  return h(`span.badge.${value}`, t(`${topic}.${value}`));
}

/** A run's outcome. One that passed although over 1 % failed says so. */
export function outcomeBadge({ outcome, failed_percent }) {
  if (!failed_percent) return badge("outcome", outcome);
  const failed = t("report.some_failed", { percent: number(failed_percent) });
  return h("span.badge.notice", `${t(`outcome.${outcome}`)}, ${failed}`);
}

export function notices(problems = []) {
  return problems.slice(0, 20).map(({ message }) => h("p.notice", message));
}

/** Facts in one faint line. Those that are missing are left out. */
export function factLine(...parts) {
  const known = parts.flat().filter(Boolean);
  return h(
    "p.faint",
    known.map((part, place) => [place ? " · " : "", h("bdi", part)]),
  );
}

/** Those of the counts that are not 0, as "name 12". */
export function counted(counts) {
  const shown = Object.entries(counts).filter(([, count]) => typeof count === "number" && count);
  return shown.map(([name, count]) => `${name} ${number(count)}`);
}

/** Large figures, from [label, value, unit]. One without a value is left out. */
export function figures(entries) {
  const figure = ([label, value, unit]) =>
    h(
      "div",
      h("dt", label),
      h("dd", h("bdi", { dir: "ltr" }, number(value), " ", h("small", unit))),
    );
  return h("dl", entries.filter(([, value]) => Number.isFinite(value)).map(figure));
}

/**
 * On a narrow screen, a table with headings is stacked: a row's texts stand on its first line, and
 * its numbers below, each under its own heading. What is still too wide scrolls.
 */
export function table(headings, rows) {
  const [head, body] = [h("tr", headings), h("tbody", rows)];
  for (const cell of headings ? body.querySelectorAll("td.number") : []) {
    cell.dataset.label = head.cells[cell.cellIndex].textContent;
  }
  const whole = headings ? h("table.stacked", h("thead", head), body) : h("table", body);
  return h("div.scroll", { tabindex: 0 }, whole);
}

/** A row for each [name, object], with a column for each of the keys. */
export function numbersTable(rows, keys) {
  const row = ([name, values]) =>
    h(
      "tr",
      h("td.short", name),
      keys.map((key) => h("td.number", number(values[key]))),
    );
  return table([h("td"), keys.map((key) => h("th.number", key))], rows.map(row));
}

export function stopButton(view, id, label) {
  const stop = () => confirm(t("page.stop_sure", { name: label })) && invoke("job_stop", { id });
  return h("button", { key: "stop", onclick: view.act(stop) }, t("page.stop"));
}
