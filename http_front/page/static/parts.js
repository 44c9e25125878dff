// Small parts that several views have.

import { invoke } from "./api.js";
import { h } from "./dom.js";
import { language, moment, number, t, term } from "./words.js";

const MAX_NAMED_IN_A_QUESTION = 10;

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
export function outcomeText({ outcome, failed_percent: percent }) {
  const text = t(`outcome.${outcome}`);
  return percent ? `${text}, ${t("report.some_failed", { percent })}` : text;
}

/** A gate shows its verdict. A list has just that under `gate`, and a whole run an object. */
export function outcomeBadge(run) {
  if (run.gate) return badge("verdict", run.gate.verdict ?? run.gate);
  return h(`span.badge.${run.failed_percent ? "notice" : run.outcome}`, outcomeText(run));
}

/** A stored run's experiment as a link, and when it began. A name that a user chose is added. */
export function runLink({ name, experiment, started_ms, gate }) {
  const isOurs = /^(run|gate)-\d+-\d+(-\d+)?\.json$/.test(name);
  return [
    h("a", { href: address("run", { name }) }, h("bdi", experiment)),
    factLine(moment(started_ms), gate && t("page.kind_gate"), !isOurs && name),
  ];
}

/** A link that saves a file, named such as Shop-2030-01-31-142500.csv by the reader's clock. */
export function download(href, { experiment, started_ms }, ending, what = "") {
  const local = new Date(started_ms - new Date(started_ms).getTimezoneOffset() * 60_000);
  const time = local.toISOString().slice(0, 19).replaceAll(":", "").replace("T", "-");
  const words = `${[...experiment].slice(0, 60).join("")} ${what}`.match(/[\p{L}\p{M}\p{N}]+/gu);
  const name = `${[...(words ?? []), time].join("-")}.${ending}`;
  const format = ending.toUpperCase();
  const title = t("page.download", { format });
  return h("a.button.download", { href, download: name, title, "aria-label": title }, format);
}

/** Ask first, naming what would go. Gives whether they were deleted. */
export async function deleteRuns(runs) {
  const named = runs.slice(0, MAX_NAMED_IN_A_QUESTION);
  const lines = named.map((run) => `${run.experiment} · ${moment(run.started_ms)}`);
  if (runs.length > named.length) lines.push(`… +${number(runs.length - named.length)}`);
  if (!confirm([t("page.delete_runs", { runs: runs.length }), "", ...lines].join("\n")))
    return false;
  await invoke("runs_delete", { names: runs.map((run) => run.name) });
  return true;
}

export function notices(problems = []) {
  return problems.map(({ message }) => h("p.notice", message));
}

/** `draw` gets the first `size` items. If there are more, a line says so and offers them. */
export function paged(view, key, items, size, draw) {
  const count = view.kept[`shown ${key}`] ?? size;
  function onclick() {
    view.kept[`shown ${key}`] = 2 * count;
    view.draw();
  }
  const note = h("span.faint", t("report.left_out", { rows: items.length - count }));
  const more = h(
    "p.row.more",
    { key: `more ${key}` },
    note,
    h("button", { onclick }, t("page.more")),
  );
  return [draw(items.slice(0, count)), items.length > count && more];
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
  return shown.map(([name, count]) => `${term(name)} ${number(count)}`);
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
 * On a narrow screen, a table is stacked: a row's texts stand on its first line, and its numbers
 * below, each under its own heading. What is still too wide scrolls.
 */
export function table(headings, rows) {
  const [head, body] = [h("tr", headings), h("tbody", rows)];
  for (const cell of headings ? body.querySelectorAll("td.number") : []) {
    cell.dataset.label = head.cells[cell.cellIndex].textContent;
  }
  return h("div.scroll", { tabindex: 0 }, h("table.stacked", headings && h("thead", head), body));
}

export function numberCell(text) {
  return h("td.number", h("bdi", { dir: "ltr" }, text));
}

/** A comparison's or a gate's table comes worded: a row has names, four numbers and a verdict. */
export function verdictTable([headings, ...rows], verdicts) {
  const heading = (tag) => (name) => (name ? h(tag, name) : h("td"));
  const head = [
    headings.slice(0, -5).map(heading("th")),
    headings.slice(-5, -1).map(heading("th.number")),
    h("th", headings.at(-1)),
  ];
  const row = (texts, place) =>
    h(
      "tr",
      texts.slice(0, -5).map((name) => h("td.short", name)),
      texts.slice(-5, -1).map(numberCell),
      h("td.short", badge("verdict", verdicts[place])),
    );
  return table(head, rows.map(row));
}

/** A row for each [name, object], with a column for each of the keys. */
export function numbersTable(rows, keys) {
  const row = ([name, values]) =>
    h(
      "tr",
      h("td.short", name || null),
      keys.map((key) => numberCell(number(values[key]))),
    );
  return table([h("td"), keys.map((key) => h("th.number", key))], rows.map(row));
}

export function stopButton(view, id, label) {
  const stop = () => confirm(t("page.stop_sure", { name: label })) && invoke("job_stop", { id });
  return h("button", { key: "stop", onclick: view.act(stop) }, t("page.stop"));
}
