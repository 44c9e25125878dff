// What runs on the host now, and what ended last.

import { Refused, invoke } from "./api.js";
import { h } from "./dom.js";
import { address, badge, counted, factLine, stopButton } from "./parts.js";
import { facts, moment, number, t } from "./words.js";

const MAX_ENDED = 8;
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
    ended = past.filter((job) => !job.parent).slice(0, MAX_ENDED);
  }
  const render = () => [
    h("h1", t("page.now")),
    h(
      "section",
      { key: "running" },
      running.length ? running.map((job) => runningJob(view, job)) : nothingRuns(),
    ),
    ended.length > 0 &&
      h("section", { key: "ended" }, h("h2", t("page.ended")), ended.map(endedJob)),
  ];
  view.keep(fetch, render);
}

/** How a run, an emulator or a relay is doing. Null for other jobs, and while one starts. */
async function stateOf({ id: jobId, kind, params }) {
  try {
    if (kind === "experiment") return await invoke("run_get", { jobId });
    if (!params.local) return null;
    if (kind === "netsim") return await invoke("netsim_read", { jobId });
    if (kind === "emulator")
      return await invoke("emulator_exchanges", { jobId, after: Number.MAX_SAFE_INTEGER });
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
  const isEmulator = service && job.kind === "emulator";
  const isRelay = service && job.kind === "netsim";
  const profile = isRelay && service.phases.at(-1)?.profile;
  const state = [
    isEmulator && service.forced && h("span.badge.failed", t("page.forced_down")),
    profile && h(`span.badge.${profile === "clean" ? "" : "notice"}`, profile),
    !service && badge("outcome", "running"),
  ];
  return h(
    `div.job.row.${job.parent ? "child" : ""}`,
    { key: job.id },
    h(
      "div.grow",
      title(job, state),
      details(job),
      service && factLine(counted(service.counts)),
      loads.map(loadLine),
    ),
    isEmulator && outageButton(view, job.id, !service.forced),
    isRelay && presetForm(view, job.id, profile),
    !job.parent && stopButton(view, job.id, job.label),
  );
}

function loadLine({ node_id, load }) {
  const { sent, failed, missed } = load;
  const { rps, p95_ms } = load.recent ?? load;
  return factLine(node_id, `${number(rps)}/s`, counted({ p95_ms, sent, failed, missed }));
}

function endedJob(job) {
  const error = job.error && h("p.faint", job.error.message);
  return h(
    "div.job",
    { key: job.id },
    title(job, badge("outcome", job.state)),
    details(job),
    error,
  );
}

function title(job, state) {
  const label = h(
    "strong",
    h(
      "bdi",
      job.kind === "netsim" && job.params.local
        ? `${job.params.local} → ${job.params.target}`
        : job.label,
    ),
  );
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

function outageButton(view, jobId, down) {
  const onclick = view.act(() => invoke("emulator_down", { jobId, down }));
  return h("button", { key: "outage", onclick }, t(down ? "page.take_down" : "page.bring_up"));
}

function presetForm(view, jobId, current) {
  const apply = ({ target }) => {
    const preset = target.elements.preset.value;
    return invoke("netsim_set_profile", { jobId, profile: preset === "clean" ? {} : { preset } });
  };
  const options = ["clean", ...facts.presets].map((name) =>
    h("option", { selected: name === current }, name),
  );
  return h(
    "form.row",
    { onsubmit: view.act(apply) },
    h("select", { name: "preset", "aria-label": t("label.profile") }, options),
    h("button", t("page.apply")),
  );
}
