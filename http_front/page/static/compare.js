// Two sides of stored runs, compared.

import { invoke } from "./api.js";
import { h } from "./dom.js";
import {
  address,
  badge,
  download,
  notices,
  outcomeBadge,
  paged,
  reportAddress,
  runLink,
  verdictTable,
} from "./parts.js";
import { t } from "./words.js";

const RUNS_AT_FIRST = 5;

export function compare(view, query) {
  const sides = { a: query.get("a") ?? "", b: query.get("b") ?? "" };
  let comparison, runs, reasons;
  async function fetch() {
    comparison = await invoke("experiment_compare", sides);
    const names = [...comparison.runs_a, ...comparison.runs_b];
    ({ runs } = await invoke("runs_list", { names, limit: names.length }));
    reasons = await Promise.all(["a", "b"].map(whyItFailed));
    return false;
  }

  function runsOf(letter) {
    return runs.filter(({ name }) => comparison[`runs_${letter}`].includes(name)).toReversed();
  }

  /** The error of the side's first failed run, unless a broken threshold explains that. */
  async function whyItFailed(letter) {
    const failed = runsOf(letter).find(({ outcome }) => outcome === "failed");
    const thresholds = comparison.steps.flatMap((step) => step[`thresholds_${letter}`]);
    if (!failed || thresholds.some(({ held }) => !held)) return null;
    const { error } = await invoke("run_get", { name: failed.name });
    return error && { letter, message: error.message };
  }

  /** Runs that did not pass come first, so that none is hidden among many. */
  function side(letter, label) {
    const own = runsOf(letter);
    own.sort((one, other) => (one.outcome === "passed") - (other.outcome === "passed"));
    const line = (run) => h("div.row.compared", h("div", runLink(run)), outcomeBadge(run));
    return h(
      "div",
      h("h2", h("span.side", letter), " ", t(label)),
      paged(view, letter, own, RUNS_AT_FIRST, (shown) => shown.map(line)),
    );
  }

  const render = () => [
    h(
      "div.row",
      { key: "heading" },
      h("h1.grow", h("bdi", comparison.b.experiment), " ", badge("verdict", comparison.verdict)),
      h("a.button", { href: address("compare", { a: sides.b, b: sides.a }) }, t("page.swap")),
      h("a.button", { href: reportAddress(sides) }, t("page.report")),
      download(reportAddress(sides), comparison.b, "html", "comparison"),
    ),
    h(`p.reason.${comparison.verdict}`, comparison.headline),
    comparison.steps.map(({ node, broken }) =>
      broken.map((sentence) => h("p.reason.failed", h("bdi", node), " · ", sentence)),
    ),
    reasons
      .filter(Boolean)
      .map(({ letter, message }) => h("p.reason.failed", h("span.side", letter), " ", message)),
    notices(comparison.warnings),
    h("section.columns", side("a", "page.before"), side("b", "page.after")),
    comparison.steps.filter((step) => step.metrics.length).map(changes),
  ];
  view.keep(fetch, render);
}

function changes({ node, journey, table, verdicts }) {
  return h("section", h("h2", journey && `${journey} › `, node), verdictTable(table, verdicts));
}
