// The view of one emulator or relay: how it is doing, and its traffic.

import { Refused, invoke } from "./api.js";
import { h } from "./dom.js";
import { readExchanges, readPackets } from "./entries.js";
import { EntryList } from "./entry_list.js";
import { address, badge, counted, factLine, stopButton } from "./parts.js";
import { conditionBadge, jobError, jobName, serviceControl, serviceState } from "./services.js";
import { t } from "./words.js";

/** What `started_by` says of a standing service. */
const STANDING = "--start";

export const emulator = (view, query) => service(view, query, "emulator", readExchanges);
export const relay = (view, query) => service(view, query, "relay", readPackets);

function service(view, query, viewName, read) {
  const kind = viewName === "relay" ? "netsim" : viewName;
  let asked = Object.fromEntries(query);
  let list = new EntryList(view, read);
  let job, state, wasRestarted;

  async function fetch() {
    const found = await findJob(kind, asked);
    const isAnother = found && found.id !== Number(asked.job);
    if (isAnother) {
      wasRestarted = true;
      list = new EntryList(view, read);
      list.showNewest();
    }
    if (found?.started_by === STANDING && !found.state && (isAnother || !asked.name)) {
      asked = { job: found.id, name: standingName(found), at: found.params.local };
      view.readdress(address(viewName, asked));
    }
    const fresh = await unlessEnded(found, async () => {
      const now = await serviceState(found);
      if (found.params.capture !== false) await list.update(found.id, now.counts);
      return now;
    });
    [job, state] = [found, fresh];
  }

  function render() {
    if (!job) return gone(asked.name ?? t(`page.kind_${viewName}`));
    const isLive = state && !job.state;
    const { protocol, local, capture } = job.params;
    return [
      h(
        "div.row",
        { key: "heading" },
        h(
          "h1.grow",
          jobName(job),
          " ",
          isLive ? conditionBadge(state) : badge("outcome", job.state ?? "running"),
        ),
        isLive && serviceControl(view, job.id, state),
        isLive && !job.parent && stopButton(view, job.id, job.label),
      ),
      factLine(t(`page.kind_${viewName}`), protocol, local, state && counted(state.counts)),
      jobError(job),
      wasRestarted && h("p.notice", t("page.restarted")),
      state && (capture === false ? h("p.notice", t("page.no_capture")) : list.render(isLive)),
    ];
  }
  view.keep(fetch, render);
}

/**
 * The job, which has a `state` once it has ended. A standing service comes back from a crash or a
 * restart as another job, and is then known by its name and, if several have that, by its address.
 */
async function findJob(kind, { job: id, name, at }) {
  const isIt = (job) => job.kind === kind && job.id === Number(id);
  const running = (await invoke("jobs_list")).filter((job) => job.kind === kind);
  const namesakes = running.filter(
    (job) => job.started_by === STANDING && job.params.local && standingName(job) === name,
  );
  return (
    running.find(isIt) ??
    namesakes.find((job) => job.params.local === at) ??
    (await invoke("jobs_ended")).find(isIt) ??
    (namesakes.length === 1 ? namesakes[0] : null)
  );
}

function standingName({ kind, label, params }) {
  return kind === "netsim" ? params.target : label;
}

/** Null while the job starts, and if it has ended without leaving anything to read. */
async function unlessEnded(job, read) {
  try {
    return job?.params.local ? await read() : null;
  } catch (error) {
    if (error instanceof Refused && /^(job|worker)\.|not_running$/.test(error.code)) return null;
    throw error;
  }
}

function gone(name) {
  return [
    h("h1", h("bdi", name)),
    h("p.notice", t("page.service_gone")),
    h("p", h("a.button", { href: "#/" }, t("page.to_now"))),
  ];
}
