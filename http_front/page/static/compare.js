// Two sides of stored runs, compared.

import { invoke } from "./api.js";
import { h } from "./dom.js";
import { address, badge, notices, reportAddress, table } from "./parts.js";
import { number, t } from "./words.js";

export function compare(view, query) {
  const sides = { a: query.get("a") ?? "", b: query.get("b") ?? "" };
  let comparison;
  async function fetch() {
    comparison = await invoke("experiment_compare", sides);
    return false;
  }
  const render = () => [
    h(
      "div.row",
      { key: "heading" },
      h("h1.grow", comparison.b.experiment, " ", badge("verdict", comparison.verdict)),
      h("a.button", { href: reportAddress(sides) }, t("page.report")),
      h(
        "a.button",
        { href: reportAddress(sides), download: "comparison.html" },
        t("page.download", { format: "HTML" }),
      ),
    ),
    side("a", comparison.runs_a),
    side("b", comparison.runs_b),
    h(`p.reason.${comparison.verdict}`, comparison.headline),
    notices(comparison.warnings),
    comparison.steps.filter((step) => step.metrics.length).map(changes),
  ];
  view.keep(fetch, render);
}

function side(letter, names) {
  const link = (name) => [" ", h("a", { href: address("run", { name }) }, name)];
  return h("p.faint", h("span.side", letter), names.map(link));
}

function changes({ node, journey, metrics }) {
  const percent = (value) => `${value > 0 ? "+" : ""}${number(value)} %`;
  const cell = (text) => h("td.number", h("bdi", { dir: "ltr" }, text));
  const row = (each) =>
    h(
      "tr",
      h("td.short", each.metric),
      h("td.short", badge("verdict", each.verdict)),
      cell(number(each.a)),
      cell(number(each.b)),
      cell(each.percent === null ? number(each.change) : percent(each.percent)),
      cell(each.interval?.map(percent).join(" … ") ?? "–"),
    );
  const headings = [
    [t("column.metric"), t("column.verdict")].map((name) => h("th", name)),
    ["a", "b", t("column.change"), t("column.interval")].map((name) => h("th.number", name)),
  ];
  const measured = metrics.filter((each) => each.a !== null || each.b !== null);
  return h(
    "section",
    h("h2", journey && `${journey} › `, node),
    table(headings, measured.map(row)),
  );
}
