// A form that keeps what was typed across Back, and shows each refusal at its field.

import { Refused } from "./api.js";
import { h } from "./dom.js";

export class Form {
  #labels = new Map();

  /** `name` tells a view's forms apart. `defaults` are the fields' first texts. */
  constructor(view, name, defaults = {}) {
    this.view = view;
    this.id = encodeURIComponent(name);
    this.kept = view.kept[`form ${name}`] ??= { typed: {}, refusals: [] };
    this.defaults = defaults;
  }

  get values() {
    return { ...this.defaults, ...this.kept.typed };
  }

  /** An input, or with `rows` a text area, or with `choices` of [value, label] a list. */
  field(name, label, { hint, wide, choices, ...attributes } = {}) {
    this.#labels.set(name, label);
    const id = `${this.id}-${encodeURIComponent(name)}`;
    const value = this.values[name] ?? "";
    const refusals = this.kept.refusals.filter(({ field }) => field === name);
    const oninput = ({ target }) => {
      this.kept.typed[name] = target.value;
      if (choices) this.view.draw();
    };
    const shared = {
      id,
      oninput,
      "aria-invalid": refusals.length > 0 && "true",
      "aria-describedby": `${id}-notes`,
      ...attributes,
    };
    const typing = { dir: "ltr", spellcheck: "false", autocapitalize: "off", ...shared };
    const option = ([key, text]) => h("option", { key, value: key, selected: key === value }, text);
    let control = h("input", { value, ...typing });
    if (attributes.rows) control = h("textarea", typing, value);
    if (choices) control = h("select", shared, choices.map(option));
    return h(
      `div.field.${wide ? "wide" : ""}`,
      { key: id },
      h("label", { for: id }, label),
      control,
      h(
        "div",
        { id: `${id}-notes` },
        refusals.map(({ message }) => h("p.refusal", h("bdi", label), `: ${message}`)),
        hint && h("p.faint", hint),
      ),
    );
  }

  /** The form around its fields. `send` gets their texts. */
  around(fields, button, send) {
    const submit = async ({ target }) => {
      this.kept.refusals = [];
      try {
        await send(this.values, target);
      } catch (error) {
        if (!(error instanceof Refused)) throw error;
        this.kept.refusals = error.problems;
        this.view.draw();
        target.querySelector("[aria-invalid], .reason")?.focus();
      }
    };
    const atNoField = this.kept.refusals.filter(({ field }) => !this.#labels.has(field));
    return h(
      "form.fields",
      { key: this.id, onsubmit: this.view.act(submit) },
      fields,
      atNoField.map(({ message }) => h("p.reason.failed.wide", { tabindex: -1 }, message)),
      h("div.wide.row", { key: "submit" }, button),
    );
  }

  /** Put the defaults back into `element`, which is this form on the page. */
  clear(element) {
    this.kept.typed = {};
    this.view.draw();
    element.reset();
  }
}
