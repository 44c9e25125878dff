// Reading an emulator's exchanges and a relay's packets, as the entries of a list.
//
// An entry has a `line`, `marks` of [text, class], and for when it is opened `notes` and `parts`
// of {title, text, isCut}. It `isSettled` once nothing more can become of it.

import { invoke } from "./api.js";
import { amount, t, term } from "./words.js";

const PAGE_SIZE = 100;
/** As many as an emulator keeps. */
const MAX_EXCHANGES = 500;
/** The host ends a text that it has shortened with this. */
const CUT = "…";
const LINE_LENGTH = 200;
/** The host gives this many bytes in hex: two digits each, with spaces between. */
const HEX_LENGTH = 3 * 1024 - 1;
const NOT_TEXT = /[\x00-\x08\x0e-\x1f\ufffd]/;
const PACKET_MARKS = [
  ...["forwarded", "held", "dropped", "open", "close", "reset", "throttled", "duplicated"],
  ...["corrupted", "reordered", "stalled", "cut", "refused"],
];

/**
 * The newest page of entries that hold `filter`, of those numbered below `before`.
 * `total` counts all that there ever were, and `lost` the first ones, which are no longer kept.
 */
export async function readExchanges(jobId, { filter, before }, { total }) {
  const last = Math.min(total, before - 1);
  const first = filter ? 0 : pageStart(last);
  let entries = [],
    page;
  do {
    const after = entries.at(-1)?.seq ?? first;
    const limit = Math.max(1, Math.min(last - after, MAX_EXCHANGES));
    page = await invoke("emulator_exchanges", { jobId, after, limit, answers: true });
    entries = entries.concat(page.exchanges.map(exchangeEntry));
  } while (page.more && entries.at(-1).seq < last && entries.length < MAX_EXCHANGES);
  // Under load, all that was asked for may be gone by now. The newest are then those that came.
  const found = entries.filter((entry) => entry.seq < before && holds(entry, filter));
  const lost = page.dropped && entries.length ? entries[0].seq - 1 : page.dropped;
  return {
    entries: found.slice(-PAGE_SIZE),
    hasOlder: found.length > PAGE_SIZE,
    total: page.counts.total,
    lost,
  };
}

/** The same for a relay. It keeps too much to send it all here, so the host searches. */
export async function readPackets(jobId, { filter, before }) {
  const read = (query) => invoke("traffic_read", { jobId, ...query });
  const { total } = await read({ after: Number.MAX_SAFE_INTEGER });
  const after = filter ? 0 : pageStart(Math.min(total, before - 1));
  const marks = [...PACKET_MARKS, "up", "down"].filter((name) => has(packetWord(name), filter));
  const search = filter ? { search: filter, marks } : {};
  const page = await read({ after, before, newest: true, limit: PAGE_SIZE, ...search });
  return {
    entries: page.packets.map(packetEntry),
    hasOlder: page.more,
    total: page.total,
    lost: page.evicted,
  };
}

/** One entry more than a page is read, which tells whether there are older ones. */
function pageStart(last) {
  return Math.max(0, last - PAGE_SIZE - 1);
}

function holds({ line, marks, notes, parts }, filter) {
  const texts = [line.join(" "), marks.map(([text]) => text), notes, parts.map(({ text }) => text)];
  return texts.flat().some((text) => text && has(text, filter));
}

function has(text, filter) {
  return text.toLowerCase().includes(filter.toLowerCase());
}

function exchangeEntry(each) {
  const { data, answer, reply, status, then = [] } = each;
  const marks = [
    each.pending && [term("pending"), "notice"],
    each.left && [term("left"), "notice"],
    each.down && [term("down"), "failed"],
    each.fault && [term(each.fault), "failed"],
    each.error && [term("failed"), "failed"],
    each.proxied && [term("proxied"), ""],
    status && !each.pending && [String(status), status >= 400 ? "failed" : "passed"],
  ];
  const isAnswered = reply !== null && !each.pending;
  const answered = answer
    ? { text: httpText(status, answer.headers, answer.body), isCut: answer.cut }
    : { text: reply, isCut: reply?.length > LINE_LENGTH && reply.endsWith(CUT) };
  const said = isAnswered && (status ? reply.slice(`${status} `.length) : reply);
  return {
    seq: each.seq,
    ts: each.ts,
    line: [each.request, said && `→ ${said}`].filter(Boolean),
    marks: marks.filter(Boolean),
    amount: !each.pending && amount(each.ms, "ms"),
    notes: [
      each.from,
      each.rule && t("page.rule", { number: String(each.rule) }),
      each.error?.message,
      each.nearest && `${each.nearest.route}: ${each.nearest.why.message}`,
      ...then.map(followUp),
    ],
    parts: [
      { title: t("page.request"), ...requestPart(each.request, data ?? {}, each.cut) },
      (isAnswered || answer) && { title: t("page.answer"), ...answered },
    ].filter(Boolean),
    isSettled: !each.pending && !then.some(({ pending }) => pending),
  };
}

/** Bytes that are no text are shown in hex. */
function requestPart(line, { method, headers, body, topic, payload, text, hex }, isCut) {
  const asText = body ?? payload ?? text ?? line;
  const isHex = Boolean(hex) && (!asText || NOT_TEXT.test(asText));
  const content = isHex ? hex : asText;
  let whole = topic ? `${topic}\n\n${content}` : content;
  if (method) whole = httpText(line, Object.entries(headers), content);
  return { text: whole, isCut: isCut || (isHex && hex.length === HEX_LENGTH) };
}

function followUp({ sent, pending, status, error }) {
  return [sent, pending && term("pending"), status, error?.message].filter(Boolean).join(" → ");
}

function httpText(firstLine, headers, body) {
  const head = [firstLine, ...headers.map(([name, value]) => `${name}: ${value}`)].join("\n");
  return body ? `${head}\n\n${body}` : head;
}

function packetWord(name) {
  return name === "up" || name === "down" ? t(`page.going_${name}`) : term(name);
}

function packetEntry(each) {
  const { messages = [], faults = [], fate, event } = each;
  const troubles = new Set([...(fate === "forwarded" ? [] : [fate]), ...faults]);
  const raw = (title, text) => text && { title, text, isCut: text.endsWith(CUT) };
  return {
    seq: each.seq,
    ts: each.ts,
    line: each.summary === event ? [] : [each.summary],
    marks: [
      [packetWord(each.direction), ""],
      ...(event && !troubles.has(event) ? [[term(event), ""]] : []),
      ...[...troubles].map((name) => [term(name), "notice"]),
    ],
    amount: each.bytes > 0 && amount(each.bytes, "B"),
    notes: [each.client, term(fate), each.delay_ms && amount(each.delay_ms, "ms")],
    parts: [
      ...messages.map((message) => messagePart(each, message)),
      raw(t("page.as_text"), each.text),
      raw(t("page.as_hex"), each.hex),
    ].filter(Boolean),
    isSettled: fate !== "held",
  };
}

/** A decoded message. What is not HTTP has its fields where HTTP has its headers. */
function messagePart({ protocol }, message) {
  const { body, payload, body_bytes, payload_bytes, complete, ...fields } = message;
  const content = body ?? payload ?? "";
  const isCut = complete === false || content.endsWith(CUT);
  if (protocol === "http" && fields.headers) {
    const firstLine = fields.status ?? `${fields.method} ${fields.path}`;
    const title = t(fields.status ? "page.answer" : "page.request");
    return { title, text: httpText(firstLine, fields.headers, content), isCut };
  }
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const lines = Object.entries(fields).map(([name, value]) => [name, shown(value)]);
  return { title: t("page.message"), text: httpText("", lines, content).trimStart(), isCut };
}
