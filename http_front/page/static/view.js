// One visit to one view: what it draws, and how it keeps its data fresh.

import { Lost, Refused, traffic } from "./api.js";
import { h, patch } from "./dom.js";
import { facts, t } from "./words.js";

const REFRESH_MS = 1000;
const SLOWEST_REFRESH_MS = 15_000;
/** A view may fetch this much a second, on average. One that needs more refreshes less often. */
const CHARACTERS_PER_MS = 100;
const MS_PER_REQUEST = 100;

export class View {
  #render = () => null;
  #fetch = async () => false;
  #hasData = false;
  #isOpen = true;
  #wake = () => {};
  #isRefreshWanted = false;
  #refusal = null;
  #actionError = null;

  constructor(main) {
    this.main = main;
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
      button.disabled = true;
      this.#actionError = null;
      try {
        await action(event);
      } catch (error) {
        if (!(error instanceof Refused || error instanceof Lost)) throw error;
        this.#actionError = error;
        scrollTo(0, 0);
      } finally {
        button.disabled = false;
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
    patch(this.main, h("main", h("div", { key: "alerts", role: "alert" }, alerts), content));
    const heading = this.main.querySelector("h1")?.firstChild.textContent;
    document.title = heading ? `${heading} · signallab` : "signallab";
  }

  close() {
    this.#isOpen = false;
    this.refresh();
  }

  /** Gives the pause before the next fetch, or null if none is due. */
  async #fetchOnce() {
    const before = { ...traffic };
    let goesOn;
    try {
      goesOn = (await this.#fetch()) !== false;
      this.#hasData = true;
      this.#refusal = null;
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
