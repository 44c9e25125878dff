// Choosing a chart's point with the mouse, a finger or the arrow keys, and reading its values.

import { h } from "./dom.js";
import { number } from "./words.js";

const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: 10, PageDown: -10 };
const KEY_ENDS = { Home: -Infinity, End: Infinity };

/** Whether the last press was on the point that was chosen already. */
let isSecondPress = false;

/**
 * Each of `points` is {x, id}, and the charts of one `group` show the same one. `describe(place)`
 * gives its {label, notes}, and `href` if it can be opened. A mouse has chosen a point before it
 * clicks, so one click opens it. A finger reads it with one tap and opens it with a second.
 */
export function pointing(view, frame, { group, points, lines, describe }) {
  const chosen = view.kept.point?.group === group ? view.kept.point.id : null;
  const place = points.findIndex(({ id }) => id === chosen);
  const last = points.length - 1;
  const told = place < 0 ? last : place;
  const { label, notes = [], href } = describe(told);
  const values = lines.map((line) => [line, number(line.values[told])]);

  function choose(next) {
    if (next === place) return;
    view.kept.point = next < 0 ? null : { group, id: points[next].id };
    view.draw();
  }

  function nearest({ clientX, currentTarget }) {
    const box = currentTarget.getBoundingClientRect();
    const across = ((clientX - box.left) * frame.width) / box.width;
    const distances = points.map(({ x }) => Math.abs(x - across));
    return distances.indexOf(Math.min(...distances));
  }

  function onkeydown(event) {
    const step = KEY_STEPS[event.key] ?? KEY_ENDS[event.key];
    if (event.altKey || event.metaKey) return; // Those are the browser's Back and Forward.
    if (step) choose(Math.min(Math.max(told + step, 0), last));
    else if (event.key === "Escape") choose(-1);
    else if (event.key === "Enter" && href) location.hash = href;
    else return;
    event.preventDefault();
  }

  const spoken = [label, ...notes, ...values.map(([line, value]) => `${line.label} ${value}`)];
  const attributes = {
    role: "slider",
    tabindex: 0,
    "data-opens": Boolean(href),
    "aria-valuemax": last,
    "aria-valuenow": told,
    "aria-valuetext": spoken.join(", "),
    onkeydown,
    onfocus: ({ target }) => target.matches(":focus-visible") && choose(told),
    onpointermove: (event) => choose(nearest(event)),
    onpointerleave: ({ pointerType }) => pointerType === "mouse" && choose(-1),
    onpointerdown(event) {
      isSecondPress = nearest(event) === place;
      choose(nearest(event));
    },
    onclick() {
      if (href && isSecondPress) location.hash = href;
    },
  };
  if (place < 0) return { attributes };

  const { x } = points[place];
  const cursor = h("line.cursor", { x1: x, x2: x, y1: frame.top, y2: frame.bottom });
  // It lies over the other half of the chart, so that nothing moves under the pointer.
  const readout = h(
    `div.readout.${x > frame.width / 2 ? "left" : "right"}`,
    h("div", href ? h("a", { href, tabindex: -1 }, label) : label),
    notes.map((note) => h("div.faint", note)),
    values.map(([line, value]) =>
      h(`div.key.${line.colour}`, line.label, " ", h("b", h("bdi", value))),
    ),
  );
  return { attributes, cursor, readout };
}
