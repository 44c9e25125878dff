// What runs on the host now, and what ended last.

import { Refused, invoke } from "./api.js";
import { h } from "./dom.js";
import { address, badge, counted, factLine, paged, stopButton } from "./parts.js";
import { conditionBadge, jobError, jobName, serviceControl, serviceState } from "./services.js";
import { amount, facts, moment, t } from "./words.js";

const FIRST_ENDED = 8;
/** The kinds of job that have a view of their own, with its name. */
const VIEWS = { experiment: "run", emulator: "emulator", netsim: "relay" };

export function now(view) {
  let running, ended;
  async function fetch() {
    const [jobs, past] = await Promise.all([invoke("jobs_list"), invoke("jobs_ended")]);
    // A run's load processes are its own affair, and its page shows what they do.
    const shown = jobs.filter((job) => job.kind !== "load");
    const parentsFirst = shown.toSorted(
      (a, b) => (a.parent ?? a.id) - (b.parent ?? b.id) || a.id - b.id,
    );
    running = await Promise.all(
      parentsFirst.map(async (job) => ({ ...job, state: await stateOf(job) })),
    );
    ended = past.filter((job) => !job.parent);
  }
  const endedJobs = () => paged(view, "ended", ended, FIRST_ENDED, (jobs) => jobs.map(endedJob));
  const render = () => [
    h("h1", t("page.now")),
    h(
      "section",
      { key: "running" },
      running.length ? running.map((job) => runningJob(view, job)) : nothingRuns(),
    ),
    ended.length > 0 && h("section", { key: "ended" }, h("h2", t("page.ended")), endedJobs()),
  ];
  view.keep(fetch, render);
}

/** How a run, an emulator or a relay is doing. Null for other jobs, and while one starts. */
async function stateOf(job) {
  try {
    if (job.kind === "experiment") return await invoke("run_get", { jobId: job.id });
    if (job.kind in VIEWS && job.params.local) return await serviceState(job);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
  }
  return null;
}

function nothingRuns() {
  return h(
    "p.empty",
    t("page.nothing_runs"),
    " ",
    !facts.watched && h("a", { href: "#/start" }, t("page.start")),
  );
}

function runningJob(view, job) {
  const service = job.params.local ? job.state : null;
  const loads = job.state?.steps?.filter((step) => step.state === "load") ?? [];
  return h(
    `div.job.row.${job.parent ? "child" : ""}`,
    { key: job.id },
    h(
      "div.grow",
      title(job, service ? conditionBadge(service) : badge("outcome", "running")),
      details(job),
      service && factLine(counted(service.counts)),
      loads.map(loadLine),
    ),
    service && serviceControl(view, job.id, service),
    !job.parent && stopButton(view, job.id, job.label),
  );
}

function loadLine({ node_id, load }) {
  const { sent, failed, missed } = load;
  const { rps, p95_ms } = load.recent ?? load;
  const p95 = Number.isFinite(p95_ms) && `p95 ${amount(p95_ms, "ms")}`;
  return factLine(node_id, amount(rps, "/s"), p95, counted({ sent, failed, missed }));
}

function endedJob(job) {
  return h(
    "div.job",
    { key: job.id },
    title(job, badge("outcome", job.state)),
    details(job),
    jobError(job),
  );
}

function title(job, state) {
  const label = h("strong", jobName(job));
  const view = VIEWS[job.kind];
  return h("p", view ? h("a", { href: address(view, { job: job.id }) }, label) : label, " ", state);
}

function details({ id, kind, params, started_ms, started_by }) {
  const name = kind in VIEWS ? t(`page.kind_${VIEWS[kind]}`) : kind;
  const where = params.local && `${params.protocol ?? ""} ${params.local}`;
  return factLine(
    name,
    where,
    moment(started_ms),
    started_by && t("page.started_by", { who: started_by }),
    `#${id}`,
  );
}
