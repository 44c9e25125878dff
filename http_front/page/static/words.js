// Messages, numbers and times in the reader's language.

export const facts = JSON.parse(document.getElementById("facts").textContent);
export const language = document.documentElement.lang;

/** A message with its {placeholders} filled in. */
export function t(key, values = {}) {
  return (facts.messages[key] ?? key).replace(/\{(\w+)\}/g, (_, name) => values[name] ?? "?");
}

const SMALL = new Intl.NumberFormat(language, {
  maximumSignificantDigits: 3,
  numberingSystem: "latn",
});
const LARGE = new Intl.NumberFormat(language, {
  maximumFractionDigits: 0,
  numberingSystem: "latn",
});
const MOMENT = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(language, { month: "short", day: "numeric" });
const CLOCK = new Intl.DateTimeFormat(language, { timeStyle: "medium", hourCycle: "h23" });

/** Three significant digits, or every digit before the point. */
export function number(value) {
  if (!Number.isFinite(value)) return "–";
  return (Math.abs(value) < 99.95 ? SMALL : LARGE).format(value);
}

export const moment = MOMENT.format;
export const day = DAY.format;
export const clock = CLOCK.format;

/** A length of time, as "4.5 s", "2:05" or "1:02:05". */
export function duration(seconds) {
  if (seconds < 60) return `${number(seconds)} s`;
  const whole = Math.round(seconds);
  const two = (value) => String(value % 60).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return whole < 3600
    ? `${minutes}:${two(whole)}`
    : `${Math.floor(minutes / 60)}:${two(minutes)}:${two(whole)}`;
}
