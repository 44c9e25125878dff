// Starting a quick load, a saved experiment or a template.

import { invoke, request } from "./api.js";
import { h } from "./dom.js";
import { Form } from "./form.js";
import { address } from "./parts.js";
import { t } from "./words.js";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"];
const DEFAULTS = { method: "GET", pace: "rate", rate: "100", users: "10", seconds: "30" };

export function start(view) {
  let saved, templates;
  async function fetch() {
    [saved, templates] = await Promise.all([invoke("experiments_saved"), request("api/templates")]);
    return false;
  }
  const render = () => [
    h("h1", t("page.start")),
    h("section", h("h2", t("page.quick_load")), loadForm(view)),
    h("section", h("h2", t("page.experiment")), experimentForm(view, saved, templates)),
  ];
  view.keep(fetch, render);
}

/** The button that starts a stored run's experiment as it ran. Only such names can be started. */
export function againButton(view, { name }) {
  const onclick = view.act(() => begin("api/start", { template: name }));
  const canStart = /^run-[\d-]+\.json$/.test(name);
  return canStart && h("button", { key: "again", onclick }, t("page.again"));
}

/** The host reads the texts, numbers included, so that it can name every mistake at once. */
function loadForm(view) {
  const form = new Form(view, "load", DEFAULTS);
  const { pace } = form.values;
  const paces = [
    ["rate", t("page.at_rate")],
    ["users", t("page.with_users")],
    ["stages", t("page.in_stages")],
    ["max", t("page.flat_out")],
  ];
  const decimal = { inputmode: "decimal" };
  const fields = [
    form.field("url", "URL", {
      wide: true,
      inputmode: "url",
      placeholder: "http://127.0.0.1:8080/health",
    }),
    form.field("method", t("page.method"), { choices: METHODS.map((name) => [name, name]) }),
    form.field("pace", t("page.pace"), { choices: paces }),
    pace === "rate" && form.field("rate", t("chart.rate"), decimal),
    pace === "users" && form.field("users", t("chart.users"), { inputmode: "numeric" }),
    pace === "stages"
      ? form.field("stages", t("page.stages"), {
          wide: true,
          placeholder: "30s:50, 2m:50, 10s:0",
          hint: t("page.stages_hint", { users: "30s:50", rate: "30s:50/s" }),
        })
      : form.field("seconds", t("page.seconds"), decimal),
    form.field("headers", t("page.headers"), {
      wide: true,
      rows: 2,
      placeholder: "Accept: application/json",
    }),
    form.field("body", t("page.body"), { wide: true, rows: 3 }),
    form.field("thresholds", t("report.thresholds"), {
      wide: true,
      placeholder: "p95_ms<200, error_rate<1",
    }),
  ];
  const button = h("button.primary", t("page.start_load"));
  return form.around(fields, button, (values) => begin("forms/load", values));
}

function experimentForm(view, saved, templates) {
  const all = [...saved, ...templates];
  const chosen = all.find(({ name }) => name === view.kept.experiment) ?? all[0];
  const form = new Form(view, `experiment ${chosen.name}`, chosen.params);
  function choose({ target }) {
    view.kept.experiment = target.value;
    view.draw();
  }
  function send(values) {
    const changed = Object.entries(values).filter(([name, text]) => text !== chosen.params[name]);
    return begin("api/start", { template: chosen.name, overrides: Object.fromEntries(changed) });
  }
  const option = ({ name, experiment }) =>
    h(
      "option",
      { key: name, value: name, selected: name === chosen.name },
      `${name} – ${experiment}`,
    );
  const group = (key, entries) =>
    entries.length > 0 && h("optgroup", { key, label: t(key) }, entries.map(option));
  return [
    h(
      "div.field",
      h(
        "select",
        { "aria-label": t("page.experiment"), dir: "ltr", onchange: choose },
        group("page.saved", saved),
        group("page.templates", templates),
      ),
    ),
    form.around(
      Object.keys(chosen.params).map((name) => form.field(name, name, { wide: true, dir: "auto" })),
      h("button.primary", t("page.start_experiment")),
      send,
    ),
  ];
}

async function begin(path, what) {
  const job = await request(path, what);
  location.hash = address("run", { job: job.id });
}
