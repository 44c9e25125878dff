// Messages, numbers and times in the reader's language.

export const facts = JSON.parse(document.getElementById("facts").textContent);
export const language = document.documentElement.lang;

const IS_RIGHT_TO_LEFT = document.dir === "rtl";
const PLURALS = new Intl.PluralRules(language);
/** A catalogue lists a message's plural forms in this order. */
const PLURAL_ORDER = ["zero", "one", "two", "few", "many", "other"].filter((name) =>
  PLURALS.resolvedOptions().pluralCategories.includes(name),
);

/** A message with its {placeholders} filled in. `count` chooses among its plural forms. */
export function t(key, values = {}) {
  const forms = facts.messages[key] ?? [key];
  const form = forms[PLURAL_ORDER.indexOf(PLURALS.select(values.count ?? 1))] ?? forms.at(-1);
  return form.replace(/\{(\w+)\}/g, (_, name) => {
    const value = values[name] ?? "?";
    return isolated(typeof value === "number" ? number(value) : value);
  });
}

/** The word for one of the API's names, such as `dropped`. One that has none is shown as it is. */
export function term(name) {
  return facts.messages[`term.${name}`]?.[0] ?? name;
}

/** In a line that runs right to left, this keeps a text such as "4.5 s" in its own order. */
function isolated(text) {
  return IS_RIGHT_TO_LEFT ? `\u2068${text}\u2069` : text;
}

const LATIN = { numberingSystem: "latn" };
const SMALL = new Intl.NumberFormat(language, { maximumSignificantDigits: 3, ...LATIN });
const LARGE = new Intl.NumberFormat(language, { maximumFractionDigits: 0, ...LATIN });
const dates = (options) => new Intl.DateTimeFormat(language, { ...options, ...LATIN }).format;

/** Three significant digits, or every digit before the point. */
export function number(value) {
  if (!Number.isFinite(value)) return "–";
  return (Math.abs(value) < 99.95 ? SMALL : LARGE).format(value);
}

/** A number with its unit, as "4.5 ms" or "12 %". */
export function amount(value, unit) {
  return isolated(`${number(value)} ${unit}`);
}

export const moment = dates({ dateStyle: "medium", timeStyle: "medium" });
export const day = dates({ month: "short", day: "numeric" });
export const clock = dates({ timeStyle: "medium", hourCycle: "h23" });

/** A length of time, as "4.5 s", "2:05" or "1:02:05". */
export function duration(seconds) {
  if (seconds < 60) return amount(seconds, "s");
  const whole = Math.round(seconds);
  const two = (value) => String(value % 60).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return whole < 3600
    ? `${minutes}:${two(whole)}`
    : `${Math.floor(minutes / 60)}:${two(minutes)}:${two(whole)}`;
}
