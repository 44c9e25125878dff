// What an emulator answers and what passes through a relay, newest first.

import { invoke } from "./api.js";
import { h } from "./dom.js";
import { counted, factLine } from "./parts.js";
import { clock, number, t } from "./words.js";

/** Under load, each refresh brings only this many of the newest, so that watching costs little. */
const PER_REFRESH = 100;
/** As many as an emulator keeps. */
const MAX_KEPT = 500;
const MAX_SHOWN = 200;

export function emulator(view, query) {
  const jobId = Number(query.get("job"));
  const controls = new Controls(view);
  let state,
    kept = [];
  async function fetch() {
    if (controls.isPaused) return;
    const seen = kept.at(-1)?.seq ?? 0;
    const read = (after) => invoke("emulator_exchanges", { jobId, after });
    state = await read(Number.MAX_SAFE_INTEGER);
    if (state.counts.total <= seen) return;
    state = await read(Math.max(seen, state.counts.total - (seen ? PER_REFRESH : MAX_KEPT)));
    kept = [...kept, ...state.exchanges].slice(-MAX_KEPT);
  }
  const entry = (each) => {
    const isBad = each.error || each.fault || each.down || each.status >= 400;
    const answer = each.error?.message ?? each.fault ?? each.reply;
    const outcome =
      answer && h(`span.badge.${isBad ? "failed" : ""}`, each.status ?? each.fault ?? "→");
    const line = [
      h("code", each.request),
      " ",
      outcome,
      " ",
      h("code", answer?.replace(`${each.status} `, "").slice(0, 120)),
    ];
    return entryOf(each, line, `${number(each.ms)} ms`);
  };
  const render = () => [
    h(
      "h1",
      state.name || state.protocol,
      " ",
      state.forced && h("span.badge.failed", t("page.forced_down")),
    ),
    factLine(t("page.kind_emulator"), `${state.protocol} ${state.local}`, counted(state.counts)),
    controls.around(
      kept
        .filter((each) => controls.matches(each))
        .slice(-MAX_SHOWN)
        .map(entry),
    ),
  ];
  view.keep(fetch, render);
}

export function relay(view, query) {
  const jobId = Number(query.get("job"));
  const controls = new Controls(view);
  let state,
    kept = [],
    keptFor = "",
    notCaptured = null;
  async function fetch() {
    const contains = controls.filter;
    if (controls.isPaused && contains === keptFor) return;
    state = await invoke("netsim_read", { jobId });
    if (notCaptured) return;
    const earlier = contains === keptFor ? kept : [];
    try {
      const after = earlier.at(-1)?.seq ?? 0;
      const { packets } = await invoke("traffic_read", {
        jobId,
        after,
        contains,
        newest: true,
        limit: PER_REFRESH,
      });
      kept = [...earlier, ...packets].slice(-MAX_SHOWN);
      keptFor = contains;
    } catch (error) {
      if (error.code !== "traffic.not_captured") throw error;
      notCaptured = error.message;
    }
  }
  const entry = (each) => {
    const troubles = [each.fate === "forwarded" ? [] : each.fate, each.faults ?? []].flat();
    const marks = troubles.map((name) => [" ", h("span.badge.notice", name)]);
    const line = [h("span.side", each.direction), " ", h("code", each.summary), marks];
    return entryOf(each, line, each.bytes ? `${number(each.bytes)} B` : "");
  };
  const render = () => [
    h(
      "h1",
      h("bdi", { dir: "ltr" }, `${state.listen} → ${state.target}`),
      " ",
      h("span.badge", state.phases.at(-1)?.profile),
    ),
    factLine(t("page.kind_relay"), state.protocol, counted(state.counts)),
    notCaptured ? h("p.notice", notCaptured) : controls.around(kept.map(entry)),
  ];
  view.keep(fetch, render);
}

/** One line, which opens to show all that is known of it. */
function entryOf(item, line, amount) {
  const when = h("span.faint", `${clock(item.ts)} #${item.seq} `);
  const summary = h("summary", when, line, h("bdi.faint", ` ${amount}`));
  return h("details.entry", { key: item.seq }, summary, h("pre", JSON.stringify(item, null, 2)));
}

/** The filter and the pause button above a list. */
class Controls {
  filter = "";
  isPaused = false;

  constructor(view) {
    this.view = view;
  }

  matches(item) {
    const texts = [
      item.request,
      item.reply,
      item.from,
      item.fault,
      item.error?.message,
      JSON.stringify(item.data),
    ];
    return texts.join("\n").toLowerCase().includes(this.filter.toLowerCase());
  }

  around(oldestFirst) {
    const oninput = ({ target }) => this.#change({ filter: target.value.trim() });
    const onclick = () => this.#change({ isPaused: !this.isPaused });
    const nothing = h("p.empty", t(this.filter ? "page.no_match" : "page.no_traffic"));
    return h(
      "section",
      h(
        "p.row",
        { key: "controls" },
        h("input", {
          type: "search",
          maxlength: 1000,
          placeholder: t("page.filter"),
          "aria-label": t("page.filter"),
          oninput,
        }),
        h("button", { onclick }, t(this.isPaused ? "page.resume" : "page.pause")),
      ),
      oldestFirst.length ? oldestFirst.toReversed() : nothing,
    );
  }

  #change(settings) {
    Object.assign(this, settings);
    this.view.draw();
    this.view.refresh();
  }
}
