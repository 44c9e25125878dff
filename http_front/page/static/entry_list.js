// A service's traffic, newest first: one page of it, with a filter, a pause and the older pages.

import { h } from "./dom.js";
import { factLine } from "./parts.js";
import { clock, t } from "./words.js";

const NEWEST = Number.MAX_SAFE_INTEGER;
/** Searching or paging back in a large capture may take this share of the host's time. */
const HOSTS_SHARE = 0.1;

export class EntryList {
  #page = { entries: [], hasOlder: false, total: 0, lost: 0 };
  /** What the page was last read for, and when it may be read again. */
  #last = {};

  /** `read` is one of those in entries.js. */
  constructor(view, read) {
    this.view = view;
    this.read = read;
    // Each of `stops` ends a page that was paused or turned to. Without any, the list is live.
    this.kept = view.kept.list ??= { filter: "", stops: [] };
  }

  get #before() {
    return this.kept.stops.at(-1) ?? NEWEST;
  }

  showNewest() {
    this.kept.stops = [];
  }

  /** Read the whole page again if anything may have changed, as an entry's fate can. */
  async update(jobId, counts) {
    const filter = this.kept.filter.trim();
    const before = this.#before;
    const [last, began, seen] = [this.#last, Date.now(), JSON.stringify(counts)];
    const isSettled = this.#page.entries.every((entry) => entry.isSettled);
    const isSame = filter === last.filter && before === last.before;
    // Not every change shows in the counts, so one more reading follows the last that they tell of.
    const isQuiet = seen === last.seen && isSettled;
    if (isSame && ((isQuiet && last.isQuiet) || began < last.restUntil)) return;
    const page = await this.read(jobId, { filter, before }, counts);
    if (before !== this.#before) return; // It was paused or turned meanwhile.
    // A paused page keeps the entries that the service has let go meanwhile.
    if (before !== NEWEST && isSame) {
      const letGo = this.#page.entries.filter(({ seq }) => seq <= page.lost);
      page.entries = [...letGo, ...page.entries];
    }
    const restUntil = filter || before !== NEWEST ? began + (Date.now() - began) / HOSTS_SHARE : 0;
    this.#page = page;
    this.#last = { filter, before, seen, isQuiet, restUntil };
  }

  render(isLive) {
    const { entries, hasOlder, total, lost } = this.#page;
    const { filter, stops } = this.kept;
    const oninput = ({ target }) =>
      this.#change({ filter: target.value, stops: stops.slice(0, 1) });
    const label = t("page.filter");
    const button = (key, text, onclick) => h("button", { key, onclick }, t(text));
    const turn = (to) => () => {
      this.#change({ stops: to });
      this.view.main.querySelector("section").scrollIntoView();
    };
    const range = entries.length > 0 && {
      first: entries[0].seq,
      last: entries.at(-1).seq,
      total,
    };
    const isCut = hasOlder || lost > 0 || stops.length > 0;
    const here = stops.length ? stops : [total + 1];
    return h(
      "section.entries",
      h(
        "div.row",
        { key: "controls" },
        h("input", {
          type: "search",
          value: filter,
          dir: "auto",
          maxlength: 1000,
          placeholder: label,
          "aria-label": label,
          oninput,
        }),
        stops.length > 0
          ? button("pause", isLive ? "page.resume" : "page.newest", () =>
              this.#change({ stops: [] }),
            )
          : isLive && button("pause", "page.pause", () => this.#pause()),
      ),
      h(
        "p.faint",
        { key: "range" },
        isLive && stops.length > 0 && [t("page.paused"), " "],
        isCut && range && t("page.entries_shown", range),
      ),
      entries.toReversed().map(entry),
      !entries.length && filter !== "" && h("p.empty", t("page.no_match")),
      total === 0 && filter === "" && h("p.empty", t("page.no_traffic")),
      !hasOlder && lost > 0 && h("p.faint", t("page.entries_lost", { lost })),
      h(
        "div.row",
        { key: "pages" },
        stops.length > 1 && button("newer", "page.newer", turn(stops.slice(0, -1))),
        hasOlder && range && button("older", "page.earlier", turn([...here, range.first])),
      ),
    );
  }

  /** The page stays the one that is shown, so it need not be read anew. */
  #pause() {
    const before = Math.max(this.#page.total, this.#page.entries.at(-1)?.seq ?? 0) + 1;
    this.#last.before = before;
    this.#change({ stops: [before] });
  }

  #change(settings) {
    Object.assign(this.kept, settings);
    this.view.draw();
    this.view.refresh();
  }
}

/** One line, which opens to show what was said. */
function entry({ seq, ts, line, marks, amount, notes, parts }) {
  const summary = h(
    "summary",
    h("bdi.faint", { dir: "ltr" }, `${clock(ts)} #${seq}`),
    marks.map(([text, look]) => [" ", h(`span.badge.${look}`, text)]),
    amount && h("span.faint", ` ${amount}`),
    " ",
    h("code", { dir: "ltr" }, line.join(" ")),
  );
  const part = ({ title, text, isCut }) =>
    h(
      "div",
      h("h2", title),
      h("pre", { tabindex: 0 }, text),
      isCut && h("p.notice", t("page.text_cut")),
    );
  return h(
    "details.entry",
    { key: seq },
    summary,
    factLine(notes),
    h("div.columns", parts.map(part)),
  );
}
