// Shows the view that the address names, as in #/run?job=7.

import { Lost, request, traffic } from "./api.js";
import { compare } from "./compare.js";
import { emulator, relay } from "./exchanges.js";
import { now } from "./now.js";
import { forgetRun, live, run } from "./run.js";
import { runs } from "./runs.js";
import { start } from "./start.js";
import { View } from "./view.js";
import { facts } from "./words.js";

const VIEWS = new Map(Object.entries({ live, run, runs, compare, emulator, relay, start }));
const CHECK_MS = 3000;

const main = document.querySelector("main");
let view;

function open() {
  const [name, query] = location.hash.replace(/^#\/?/, "").split("?");
  view?.close();
  forgetRun();
  main.replaceChildren();
  view = new View(main);
  (VIEWS.get(name) ?? now)(view, new URLSearchParams(query));
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
}

/** A view that has stopped fetching would not notice that the host is lost, or back. */
async function checkHost() {
  const hasEnded = facts.watched && traffic.isLost;
  if (document.hidden || hasEnded || Date.now() - traffic.lastMs < CHECK_MS) return;
  try {
    await request("api/health");
  } catch (error) {
    if (!(error instanceof Lost)) throw error;
  }
}

addEventListener("hashchange", () => {
  open();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
addEventListener("resize", () => view.draw());
// Also a view that has stopped fetching may be out of date by now.
addEventListener("hostback", () => view.refresh());
// What the views kept, such as a header typed into a form, is not left for the next person.
document.querySelector("nav form")?.addEventListener("submit", () => {
  view.close();
  sessionStorage.clear();
});
setInterval(checkHost, CHECK_MS);
open();
