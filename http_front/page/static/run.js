// A run, under way or stored. Each refresh brings its whole history, so a reload loses nothing.

import { invoke } from "./api.js";
import { h } from "./dom.js";
import { loadSection } from "./load.js";
import {
  address,
  badge,
  deleteRuns,
  download,
  factLine,
  notices,
  outcomeBadge,
  paged,
  reportAddress,
  stopButton,
  table,
  verdictTable,
} from "./parts.js";
import { againButton } from "./start.js";
import { duration, facts, language, moment, t } from "./words.js";

const LOADS_AT_FIRST = 6;
const STEPS_AT_FIRST = 100;
const TO_THE_MS = new Intl.NumberFormat(language, {
  minimumFractionDigits: 3,
  numberingSystem: "latn",
});

/** The job that was running at the last refresh, if that refresh succeeded. */
let lastAnswered = null;

/** Call this when the view changes, as the host may restart before the next one asks. */
export function forgetRun() {
  lastAnswered = null;
}

export function run(view, query) {
  let result;
  async function fetch() {
    const name = query.get("name");
    result = name ? await read({ name }) : await byJob(Number(query.get("job")));
    return result.outcome === "running";
  }
  view.keep(fetch, () => render(view, result));
}

/** The newest run of the host, and each later one as it begins. */
export function live(view) {
  let result;
  async function fetch() {
    const isRun = (job) => job.kind === "experiment";
    let id = (await invoke("jobs_list")).findLast(isRun)?.id ?? result?.job_id;
    id ??= (await invoke("jobs_ended")).find(isRun)?.id;
    if (id && (id !== result?.job_id || result.outcome === "running")) result = await byJob(id);
  }
  view.keep(fetch, () => (result ? render(view, result) : h("p.empty", t("page.no_runs"))));
}

function read(which) {
  return invoke("run_get", { ...which, charts: true });
}

/** A host that was restarted no longer knows the job, but its report's name ends in the id. */
async function byJob(jobId) {
  const wasAnswered = lastAnswered === jobId;
  lastAnswered = null;
  const isIn = async (list) => (await invoke(list)).some((job) => job.id === jobId);
  if (!wasAnswered && !(await isIn("jobs_list")) && !(await isIn("jobs_ended"))) {
    const [stored] = (await invoke("runs_list", { search: `-${jobId}.json`, limit: 1 })).runs;
    if (stored) return read({ name: stored.name });
  }
  const result = await read({ jobId });
  if (result.outcome === "running") lastAnswered = jobId;
  return result;
}

function render(view, run) {
  const loads = new Map(run.steps.filter((step) => step.load).map((step) => [step.node_id, step]));
  const params = Object.entries(run.params);
  const shortened = (text) => (text.length > 80 ? `${text.slice(0, 80)}…` : text);
  const drawLoads = (shown) => shown.toReversed().map((step) => loadSection(view, run, step));
  return [
    h(
      "div.row",
      { key: "heading" },
      h("h1.grow", h("bdi", run.experiment), " ", outcomeBadge(run)),
      run.outcome === "running" && stopButton(view, run.job_id, run.experiment),
      // A command's own page is gone with the command, and such links would lead nowhere.
      run.name &&
        !facts.watched &&
        h("div.row", againButton(view, run), links(run), deleteButton(view, run)),
    ),
    factLine(
      run.name ?? `#${run.job_id}`,
      moment(run.started_ms),
      duration((run.ended_ms - run.started_ms) / 1000),
      run.profile && `${t("label.profile")} ${run.profile}`,
      params.map(([name, value]) => `${name}=${shortened(value)}`),
    ),
    [run.error, run.report_error].map((error) => error && h("p.reason.failed", error.message)),
    notices(run.warnings),
    paged(view, "loads", [...loads.values()].toReversed(), LOADS_AT_FIRST, drawLoads).toReversed(),
    run.gate ? gate(run.gate) : steps(view, run),
  ];
}

function gate({ verdict, headline, warnings, findings, table }) {
  const verdicts = findings.map((each) => each.verdict);
  return [
    h(`p.reason.${verdict}`, headline),
    notices(warnings),
    h("section", verdictTable(table, verdicts)),
  ];
}

function links(run) {
  const { name, experiment } = run;
  const hasLoad = run.steps.some((step) => step.load);
  return [
    hasLoad && h("a.button", { href: address("runs", { experiment }) }, t("page.trend")),
    h("a.button", { href: reportAddress({ a: name }) }, t("page.report")),
    download(reportAddress({ a: name }), run, "html"),
    (hasLoad || run.gate) && download(reportAddress({ a: name, format: "csv" }), run, "csv"),
    download(`api/files?${new URLSearchParams({ path: `runs/${name}` })}`, run, "json"),
  ];
}

function deleteButton(view, run) {
  async function remove() {
    if (!(await deleteRuns([run]))) return;
    view.close(); // Or it would ask for the run once more.
    location.replace(address("runs"));
  }
  return h("button", { key: "delete", onclick: view.act(remove) }, t("page.delete"));
}

/** The latest steps. That a step is running says nothing once a later event tells how it went. */
function steps(view, run) {
  const last = new Map(run.steps.map((step) => [step.node_id, step]));
  const telling = run.steps.filter(
    (step) => step.state !== "running" || last.get(step.node_id) === step,
  );
  const row = (step) =>
    h(
      "tr",
      h(
        "td.number.short.faint",
        h("bdi", { dir: "ltr" }, `${TO_THE_MS.format((step.ts - run.started_ms) / 1000)} s`),
      ),
      h("td.short", step.node_id),
      h("td.short", badge("state", step.state)),
      h("td.long", step.text),
    );
  const draw = (shown) => table(null, shown.toReversed().map(row));
  return h(
    "section",
    { key: " steps" },
    h("h2", t("report.steps")),
    run.steps_omitted > 0 && h("p.faint", t("page.steps_omitted", { steps: run.steps_omitted })),
    paged(view, "steps", telling.toReversed(), STEPS_AT_FIRST, draw).toReversed(),
  );
}
