// Starting a quick load, a saved experiment or a template.

import { invoke, request } from "./api.js";
import { h } from "./dom.js";
import { address } from "./parts.js";
import { t } from "./words.js";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"];

export function start(view) {
  let saved, templates, chosen;
  async function fetch() {
    [saved, templates] = await Promise.all([invoke("experiments_saved"), request("api/templates")]);
    chosen ??= saved[0] ?? templates[0];
    return false;
  }

  function choose({ target }) {
    chosen = [...saved, ...templates].find(({ name }) => name === target.value);
    view.draw();
  }

  function startChosen({ target }) {
    const changed = [...new FormData(target)].filter(
      ([name, value]) => value !== chosen.params[name],
    );
    return begin({ template: chosen.name, overrides: Object.fromEntries(changed) });
  }

  const group = (key, entries) =>
    entries.length > 0 &&
    h(
      "optgroup",
      { key, label: t(key) },
      entries.map(({ name, experiment }) =>
        h("option", { key: name, value: name }, `${name} – ${experiment}`),
      ),
    );
  const render = () => [
    h("h1", t("page.start")),
    h("section", h("h2", t("page.quick_load")), quickLoadForm(view)),
    h(
      "section",
      h("h2", t("page.experiment")),
      h(
        "form.fields",
        { onsubmit: view.act(startChosen) },
        h(
          "label.wide",
          t("label.name"),
          h(
            "select",
            { onchange: choose },
            group("page.saved", saved),
            group("page.templates", templates),
          ),
        ),
        Object.entries(chosen.params).map(([name, value]) =>
          h("label.wide", { key: `${chosen.name} ${name}` }, name, h("input", { name, value })),
        ),
        h("p.wide", h("button.primary", t("page.start_experiment"))),
      ),
    ),
  ];
  view.keep(fetch, render);
}

function quickLoadForm(view) {
  function submit({ target }) {
    const { url, method, pace, rate, seconds, body, thresholds } = Object.fromEntries(
      new FormData(target),
    );
    const load = {
      url,
      method,
      seconds: Number(seconds),
      body: body || null,
      thresholds: thresholds.split(",").filter((each) => each.trim()),
      ...(pace === "max" ? { max: true } : { rate: Number(rate) }),
    };
    return begin({ load });
  }
  const positive = { type: "number", min: 0.1, step: "any", required: true };
  const paces = [
    h("option", { value: "rate" }, t("page.at_rate")),
    h("option", { value: "max" }, t("page.flat_out")),
  ];
  return h(
    "form.fields",
    { onsubmit: view.act(submit) },
    h(
      "label.wide",
      "URL",
      h("input", {
        name: "url",
        required: true,
        dir: "ltr",
        inputmode: "url",
        placeholder: "http://127.0.0.1:8080/health",
      }),
    ),
    h(
      "label",
      t("page.method"),
      h(
        "select",
        { name: "method" },
        METHODS.map((name) => h("option", name)),
      ),
    ),
    h("label", t("page.pace"), h("select", { name: "pace" }, paces)),
    h("label", t("chart.rate"), h("input", { name: "rate", value: 100, ...positive })),
    h("label", t("page.seconds"), h("input", { name: "seconds", value: 30, ...positive })),
    h("label.wide", t("page.body"), h("input", { name: "body", dir: "ltr" })),
    h(
      "label.wide",
      t("report.thresholds"),
      h("input", { name: "thresholds", dir: "ltr", placeholder: "p95_ms<200, error_rate<1" }),
    ),
    h("p.wide", h("button.primary", t("page.start_load"))),
  );
}

async function begin(what) {
  const job = await request("api/start", what);
  location.hash = address("run", { job: job.id });
}
