// One visit to one view: what it draws, how it keeps its data fresh, and what Back brings back.

import { Lost, Refused, traffic } from "./api.js";
import { follow, h, patch, pathTo } from "./dom.js";
import { facts, t } from "./words.js";

const REFRESH_MS = 1000;
const SLOWEST_REFRESH_MS = 15_000;
/** A view may fetch this much a second, on average. One that needs more refreshes less often. */
const CHARACTERS_PER_MS = 100;
const MS_PER_REQUEST = 100;
/** How many entries of the tab's history can be returned to as they were left. */
const MAX_VISITS = 50;

history.scrollRestoration = "manual"; // The browser would try before the content is there.

export class View {
  #render = () => null;
  #fetch = async () => false;
  #hasData = false;
  #isOpen = true;
  #wake = () => {};
  #isRefreshWanted = false;
  #refusal = null;
  #actionError = null;
  #busyButtons = new Set();
  #visit = history.state?.visit ?? Math.random();
  #left = storedVisits().find(({ visit }) => visit === this.#visit);
  #onLeave = () => this.#store();

  /** The view's own JSON values, such as its ticks. They outlive Back, Forward and a reload. */
  kept = this.#left?.kept ?? {};

  constructor(main) {
    this.main = main;
    this.readdress(location.href);
    addEventListener("pagehide", this.#onLeave);
  }

  /** Change the address, but stay in this visit. */
  readdress(address) {
    history.replaceState({ visit: this.#visit }, "", address);
  }

  /**
   * Call `fetch` now and again until it returns false, and draw `render()` after each time.
   * A hidden page does not fetch, unless its host lasts only as long as one command.
   */
  async keep(fetch, render) {
    this.#fetch = fetch;
    this.#render = render;
    this.draw();
    while (this.#isOpen) {
      const isUnseen = document.hidden && !facts.watched;
      const pause = isUnseen ? REFRESH_MS : await this.#fetchOnce();
      if (!this.#isRefreshWanted) await this.#sleep(pause);
      this.#isRefreshWanted = false;
    }
  }

  /** Fetch again now. */
  refresh() {
    this.#isRefreshWanted = true;
    this.#wake();
  }

  /** An event handler that does `action`, and shows its failure or its effect. */
  act(action) {
    return async (event) => {
      event.preventDefault();
      const button = event.submitter ?? event.currentTarget;
      if (this.#busyButtons.has(button)) return;
      this.#busyButtons.add(button); // Disabling it would take its focus away.
      button.ariaDisabled = true;
      this.#actionError = null;
      try {
        await action(event);
      } catch (error) {
        if (!(error instanceof Refused || error instanceof Lost)) throw error;
        this.#actionError = error;
      } finally {
        this.#busyButtons.delete(button);
        button.ariaDisabled = null;
      }
      this.draw();
      this.refresh();
    };
  }

  draw() {
    if (!this.#isOpen) return;
    const errors = [this.#actionError, this.#refusal].filter(Boolean);
    const messages = errors.flatMap((error) => error.problems ?? [error]).slice(0, 20);
    const alerts = messages.map(({ message }) => h("p.reason.failed", message));
    const waiting = this.#refusal ? null : h("p.empty", t("page.loading"));
    const content = this.#hasData ? this.#render() : waiting;
    const banner = { key: "alerts", role: "alert", tabindex: alerts.length > 0 && 0 };
    const focus = pathTo(this.main, document.activeElement);
    patch(this.main, h("main", h("div.alerts", banner, alerts), content));
    if (document.activeElement === document.body) this.#focus(focus);
    if (this.#hasData && this.#left) this.#restore();
    const heading = this.main.querySelector("h1")?.firstChild.textContent;
    document.title = heading ? `${heading} · signallab` : "signallab";
  }

  close() {
    if (this.#isOpen) this.#store();
    removeEventListener("pagehide", this.#onLeave);
    this.#isOpen = false;
    this.refresh();
  }

  #store() {
    if (!this.#hasData) return;
    const path = (element) => pathTo(this.main, element);
    const left = {
      visit: this.#visit,
      kept: this.kept,
      top: scrollY,
      focus: path(document.activeElement),
      opened: [...this.main.querySelectorAll("details[open]")].map(path),
    };
    const others = storedVisits().filter(({ visit }) => visit !== this.#visit);
    try {
      sessionStorage.visits = JSON.stringify([left, ...others].slice(0, MAX_VISITS));
    } catch {
      // The storage is full or forbidden, so Back will show this view afresh.
    }
  }

  #restore() {
    const { top, focus, opened } = this.#left;
    this.#left = null;
    for (const path of opened) follow(this.main, path).open = true;
    this.#focus(focus);
    scrollTo(0, top);
  }

  /** If the element is gone, what held it takes the focus, so that Tab goes on from there. */
  #focus(path) {
    if (!path.length) return;
    const element = follow(this.main, path);
    if (element.tabIndex < 0) element.tabIndex = -1;
    element.focus({ preventScroll: true });
  }

  /** Gives the pause before the next fetch, or null if none is due. */
  async #fetchOnce() {
    const before = { ...traffic };
    let goesOn;
    try {
      goesOn = (await this.#fetch()) !== false;
      this.#hasData = true;
      this.#refusal = null;
      if (this.#actionError instanceof Lost) this.#actionError = null;
    } catch (error) {
      if (error instanceof Lost) return facts.watched ? null : REFRESH_MS;
      if (!(error instanceof Refused)) throw error;
      this.#refusal = error;
      this.draw();
      // A view that worked before may work again, and nobody may be there to reload it.
      return this.#hasData ? SLOWEST_REFRESH_MS : null;
    }
    this.draw();
    const bySize = (traffic.characters - before.characters) / CHARACTERS_PER_MS;
    const byCount = (traffic.requests - before.requests) * MS_PER_REQUEST;
    return goesOn ? Math.min(Math.max(REFRESH_MS, bySize, byCount), SLOWEST_REFRESH_MS) : null;
  }

  #sleep(ms) {
    return new Promise((resolve) => {
      this.#wake = resolve;
      if (ms !== null) setTimeout(resolve, ms);
    });
  }
}

function storedVisits() {
  try {
    return JSON.parse(sessionStorage.visits);
  } catch {
    return []; // There are none yet, or the browser forbids storage.
  }
}
