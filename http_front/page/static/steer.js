// The form that changes a running load.

import { invoke } from "./api.js";
import { h } from "./dom.js";
import { t } from "./words.js";

/** A field that is left empty stays as it is. */
export function steerForm(view, jobId, node, load) {
  const pace = ["max", "users"].includes(load.profile?.shape) ? "users" : "rate";
  const names = [pace, "seconds"];
  async function apply({ target }) {
    const given = names.filter((name) => target.elements[name].value !== "");
    const changes = given.map((name) => [name, Number(target.elements[name].value)]);
    await invoke("load_steer", { jobId, node, ...Object.fromEntries(changes) });
    target.reset();
  }
  const field = (name) =>
    h("input", {
      name,
      type: "number",
      min: 0,
      step: name === "users" ? 1 : "any",
      placeholder: name,
      "aria-label": name,
    });
  return h(
    "form.row",
    { key: "steer", onsubmit: view.act(apply) },
    names.map(field),
    h("button", t("page.apply")),
  );
}
