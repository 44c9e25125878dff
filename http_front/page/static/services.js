// How an emulator or a relay is doing, and the controls that change it.

import { invoke } from "./api.js";
import { h } from "./dom.js";
import { facts, t, term } from "./words.js";

const CLEAN = "clean";

/** A service's counts and condition, without its traffic. */
export function serviceState({ id: jobId, kind }) {
  return kind === "netsim"
    ? invoke("netsim_read", { jobId })
    : invoke("emulator_exchanges", { jobId, after: Number.MAX_SAFE_INTEGER });
}

/** A relay goes by its two addresses, of which the system may have chosen the first. */
export function jobName({ kind, label, params }) {
  const isRelay = kind === "netsim" && params.local;
  return isRelay ? h("bdi", { dir: "ltr" }, `${params.local} → ${params.target}`) : h("bdi", label);
}

/** Why a job ended, if it failed. The host's own words for a crash name an assistant's tool. */
export function jobError({ error }) {
  if (!error) return null;
  if (!error.code.startsWith("worker.")) return h("p.reason.failed", error.message);
  const output = [error.params?.how, error.detail].filter(Boolean).join("\n");
  return [h("p.reason.failed", t("page.died")), output ? h("pre", output) : null];
}

/** What a running service does to its clients now. */
export function conditionBadge(state) {
  if (state.phases) {
    const { profile, harmless } = state.phases.at(-1);
    const isClean = profile === CLEAN || harmless;
    return h(`span.badge.profile.${isClean ? "" : "notice"}`, h("bdi", profileName(profile)));
  }
  if (!state.outage) return h("span.badge.passed", t("page.up"));
  return h("span.badge.failed", t(state.forced ? "page.forced_down" : "page.in_outage"));
}

export function serviceControl(view, jobId, state) {
  if (state.phases) return presetForm(view, jobId, state.phases.at(-1).profile);
  const down = !state.forced;
  const onclick = view.act(() => invoke("emulator_down", { jobId, down }));
  return h("button", { key: "outage", onclick }, t(down ? "page.take_down" : "page.bring_up"));
}

/** The box shows the profile in force. One that is no preset cannot be chosen again later. */
function presetForm(view, jobId, current) {
  const presets = [CLEAN, ...facts.presets];
  const isPreset = presets.includes(current);
  async function apply({ target }) {
    const preset = target.elements.preset.value;
    if (preset === current) return;
    if (!isPreset && !confirm(t("page.replace_sure", { name: current }))) return;
    await invoke("netsim_set_profile", { jobId, profile: preset === CLEAN ? {} : { preset } });
  }
  const option = (name) =>
    h("option", { key: name, value: name, selected: name === current }, profileName(name));
  const options = (isPreset ? presets : [current, ...presets]).map(option);
  return h(
    "form.row",
    { key: "preset", onsubmit: view.act(apply) },
    h("select.preset", { name: "preset", "aria-label": t("label.profile") }, options),
    h("button", t("page.apply")),
  );
}

function profileName(profile) {
  return profile === CLEAN ? term(CLEAN) : profile;
}
