// Calls to the lab host's API, and the notice that says when the host is lost.

import { facts, language, t } from "./words.js";

const SILENCE_MS = 30_000;
const BACK_NOTICE_MS = 5000;
const ENGINE_AWAY = ["engine.stopping", "engine.lost", "engine.unresponsive"];

/** The host refused a call. `problems` has each reason's code and message. */
export class Refused extends Error {
  constructor(error) {
    super(error.message);
    this.code = error.code;
    this.problems = error.problems ?? [error];
  }
}

/** The host did not answer. */
export class Lost extends Error {}

/** What the page has asked so far. Views use it to refresh less often when that is costly. */
export const traffic = { requests: 0, characters: 0, lastMs: 0, isLost: false };

export function invoke(command, args = {}) {
  return request(`api/invoke/${command}`, args);
}

/** POST `body` as JSON, or GET without one. */
export async function request(path, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json", From: "page" },
    body: JSON.stringify(body),
  };
  traffic.requests += 1;
  traffic.lastMs = Date.now();
  let response, value;
  try {
    const signal = AbortSignal.timeout(SILENCE_MS);
    response = await fetch(`${path}?lang=${language}`, { ...post, signal });
    const text = await response.text();
    traffic.characters += text.length;
    value = JSON.parse(text); // A proxy's error page fails here too.
  } catch {
    throw lost();
  }
  if (!response.ok && ENGINE_AWAY.includes(value.code)) throw lost();
  showConnection(false);
  if (response.status === 401) location.assign(`sign-in${location.search}${location.hash}`);
  if (!response.ok) throw new Refused(value);
  return value;
}

function lost() {
  showConnection(true);
  return new Lost(t("page.lost"));
}

let noticeTimer;

function showConnection(isLost) {
  if (isLost === traffic.isLost) return;
  traffic.isLost = isLost;
  const notice = document.getElementById("connection");
  const lostMessage = facts.watched ? "page.command_ended" : "page.lost";
  notice.textContent = t(isLost ? lostMessage : "page.back");
  notice.className = isLost ? "lost" : "passed";
  document.body.classList.toggle("stale", isLost && !facts.watched);
  clearTimeout(noticeTimer);
  if (isLost) return;
  noticeTimer = setTimeout(() => (notice.textContent = ""), BACK_NOTICE_MS);
  dispatchEvent(new Event("hostback"));
}
