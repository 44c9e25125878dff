// The form that changes a running load.

import { request } from "./api.js";
import { h } from "./dom.js";
import { Form } from "./form.js";
import { duration, t } from "./words.js";

/** A field that is left empty stays as it is. */
export function steerForm(view, jobId, node, load) {
  const form = new Form(view, `steer ${jobId} ${node}`);
  const hasUsers = ["max", "users"].includes(load.profile?.shape);
  async function send(values, element) {
    form.kept.seconds = null;
    const { seconds } = await request("forms/steer", { jobId, node, ...values });
    form.kept.seconds = seconds;
    form.clear(element);
  }
  const fields = [
    hasUsers
      ? form.field("users", t("page.new_users"), { inputmode: "numeric" })
      : form.field("rate", t("page.new_rate"), { inputmode: "decimal" }),
    form.field("seconds", t("page.new_seconds"), { inputmode: "decimal" }),
  ];
  const { seconds } = form.kept;
  const done = seconds && t("page.steered", { length: duration(seconds) });
  const button = [h("button", t("page.apply")), h("span.faint", { "aria-live": "polite" }, done)];
  return form.around(fields, button, send);
}
