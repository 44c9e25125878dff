// A run, under way or stored. Each refresh brings its whole history, so a reload loses nothing.

import { invoke } from "./api.js";
import { h } from "./dom.js";
import { loadSection } from "./load.js";
import {
  address,
  badge,
  factLine,
  notices,
  outcomeBadge,
  reportAddress,
  stopButton,
  table,
} from "./parts.js";
import { duration, facts, moment, t } from "./words.js";

const MAX_LOADS = 6;
const MAX_STEPS = 100;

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
    result = name ? await invoke("run_get", { name }) : await byJob(Number(query.get("job")));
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

/** A host that was restarted no longer knows the job, but its report's name ends in the id. */
async function byJob(jobId) {
  const wasAnswered = lastAnswered === jobId;
  lastAnswered = null;
  const isIn = async (list) => (await invoke(list)).some((job) => job.id === jobId);
  if (!wasAnswered && !(await isIn("jobs_list")) && !(await isIn("jobs_ended"))) {
    const [stored] = (await invoke("runs_list", { search: `-${jobId}.json`, limit: 1 })).runs;
    if (stored) return invoke("run_get", { name: stored.name });
  }
  const result = await invoke("run_get", { jobId });
  if (result.outcome === "running") lastAnswered = jobId;
  return result;
}

function render(view, run) {
  const loads = new Map(run.steps.filter((step) => step.load).map((step) => [step.node_id, step]));
  const params = Object.entries(run.params).slice(0, 20);
  return [
    h(
      "div.row",
      { key: "heading" },
      h("h1.grow", h("bdi", run.experiment), " ", outcomeBadge(run)),
      run.outcome === "running" && stopButton(view, run.job_id, run.experiment),
      // A command's own page is gone with the command, and such links would lead nowhere.
      run.name && !facts.watched && [links(run), deleteButton(view, run.name)],
    ),
    factLine(
      run.name ?? `#${run.job_id}`,
      moment(run.started_ms),
      duration((run.ended_ms - run.started_ms) / 1000),
      run.profile && `${t("label.profile")} ${run.profile}`,
      params.map(([name, value]) => `${name}=${value.slice(0, 80)}`),
    ),
    [run.error, run.report_error].map((error) => error && h("p.reason.failed", error.message)),
    notices(run.warnings),
    [...loads.values()].slice(-MAX_LOADS).map((step) => loadSection(view, run, step)),
    run.gate ? gate(run.gate) : steps(run),
  ];
}

/** A stored gate. Its table comes worded: two names, four numbers and a verdict in each row. */
function gate({ verdict, headline, warnings, findings, table: [headings, ...rows] }) {
  const row = ([step, metric, ...rest], place) =>
    h(
      "tr",
      [step, metric].map((name) => h("td.short", name)),
      rest.slice(0, -1).map((text) => h("td.number", h("bdi", { dir: "ltr" }, text))),
      h("td.short", badge("verdict", findings[place].verdict)),
    );
  const heading = (name, place) => h(place > 1 && place < 6 ? "th.number" : "th", name);
  return [
    h(`p.reason.${verdict}`, headline),
    notices(warnings),
    h("section", table(headings.map(heading), rows.map(row))),
  ];
}

function links({ name, experiment }) {
  const page = reportAddress({ a: name });
  const file = `api/files?${new URLSearchParams({ path: `runs/${name}` })}`;
  return [
    h("a.button", { href: address("runs", { experiment }) }, t("page.trend")),
    h("a.button", { href: page }, t("page.report")),
    h(
      "a.button",
      { href: page, download: name.replace(/json$/, "html") },
      t("page.download", { format: "HTML" }),
    ),
    h("a.button", { href: file, download: name }, t("page.download", { format: "JSON" })),
  ];
}

function deleteButton(view, name) {
  async function remove() {
    if (!confirm(t("page.delete_sure", { name }))) return;
    await invoke("runs_delete", { names: [name] });
    view.close(); // Or it would ask for the run once more.
    location.hash = address("runs");
  }
  return h("button", { key: "delete", onclick: view.act(remove) }, t("page.delete"));
}

/** The latest steps. That a step is running says nothing once a later event tells how it went. */
function steps(run) {
  const last = new Map(run.steps.map((step) => [step.node_id, step]));
  const telling = run.steps.filter(
    (step) => step.state !== "running" || last.get(step.node_id) === step,
  );
  const leftOut = Math.max(0, telling.length - MAX_STEPS) + run.steps_omitted;
  const row = (step) =>
    h(
      "tr",
      h(
        "td.number.short.faint.roomy",
        h("bdi", `${((step.ts - run.started_ms) / 1000).toFixed(3)} s`),
      ),
      h("td.short", step.node_id),
      h("td.short", badge("state", step.state)),
      h("td.long", step.text.slice(0, 400)),
    );
  return h(
    "section",
    { key: " steps" },
    h("h2", t("report.steps")),
    leftOut > 0 && h("p.faint", t("report.left_out", { rows: leftOut })),
    table(null, telling.slice(-MAX_STEPS).map(row)),
  );
}
