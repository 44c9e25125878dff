"""A browser's recording as a journey, in which each user gets its own tokens and ids."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from signallab.credentials import Place, find_credentials
from signallab.importing import ImportOptions
from signallab.importing.correlation import Offer, Offers
from signallab.importing.har import Entry
from signallab.importing.har_bursts import AT_ONCE, Burst, leads_on
from signallab.importing.journey import JourneyDraft, escaped, inline_file, split_url
from signallab.importing.loose import Json, Notes, Pairs, header, objects, text
from signallab.importing.recorded import as_sent, text_of

#: A shorter gap is the browser's own work and no pause. A longer pause is cut to the maximum.
_LEAST_THINK_MS = 100
_MOST_THINK_MS = 60_000
#: These describe the recording browser's connection or cache.
_OF_THE_RECORDING = ("host", "cookie", "if-none-match", "if-modified-since")
#: The values of these are the browser's own, whatever an answer may have said.
_BROWSERS_OWN = re.compile(r"(?i)accept|content-type|user-agent|sec-|cache-control|priority")
_FOR_ASSETS = re.compile(r"(?i)accept-(encoding|language)$|user-agent$")
_LOGOUT = re.compile(r"(?i)(log|sign)[-_]?(out|off)")
_PASSWORD = re.compile(r"secret\.\w*(PASS|PWD)")
_PART = re.compile(rb"\r\n(?P<head>.*?)\r\n\r\n(?P<content>.*)\r\n", re.DOTALL)


class HarDraft(JourneyDraft):
    """A value that an earlier answer gave becomes a variable, which a step there extracts."""

    def __init__(self, options: ImportOptions, notes: Notes) -> None:
        super().__init__(options, notes)
        self.offers = Offers()
        #: For each URL that an answer's Location named, the offer of that header.
        self.locations: dict[str, tuple[Offer, str]] = {}

    def find(self, name: str, value: str) -> str | None:
        if _BROWSERS_OWN.match(name):
            return None
        if name == "Cookie":
            return self.secrets.named(name)
        for offer in self.offers.matching(name, value):
            variable = self.extracted(offer, name)
            if variable:
                return variable
        if value and re.search("(?i)[cx]srf|authenticity|verificationtoken", name):
            self.notes.warn("import.token_unseen", name=name)
        return super().find(name, value)

    def find_in_path(self, previous: str, segment: str) -> str | None:
        for offer in self.offers.matching(previous, segment, in_path=True):
            variable = self.extracted(offer, f"{previous.removesuffix('s')} id")
            if variable:
                return variable
        return None

    def url(self, url: str) -> str:
        """The template for a URL. One that starts with a recorded Location uses each user's own."""
        origin, _, path, query = split_url(url)
        known = origin + path + (f"?{query}" if query else "")
        rest = ""
        while known not in self.locations and len(known) > len(origin):
            cut_at = max(known.rfind("/"), known.rfind("?"))
            known, rest = known[:cut_at], known[cut_at:] + rest
        if known not in self.locations:
            return super().url(url)
        offer, given = self.locations[known]
        start = self.base(origin) if given.startswith("/") else ""
        path, mark, query = rest.partition("?")
        location = self.extracted(offer, "location")
        return f"{start}{{{{{location}}}}}{self.path(path)}{mark}{self.form(query)}"

    def extracted(self, offer: Offer, wanted: str) -> str:
        """The expression for the offer's value, or "" if it cannot be extracted."""
        if not offer.variable and (step := offer.extraction()):
            variable = offer.variable = self.new_name(wanted or offer.name)
            offer.steps.append({"type": "extract", **step, "variable": variable})
            if offer.encoding == "json":  # A template reads a text that holds a list as JSON.
                offer.steps.append({"type": "set", "values": {variable: f'["{{{{{variable}}}}}"]'}})
        decoded = {"url": f"urldecode({offer.variable})", "json": f"{offer.variable}[0]"}
        return offer.variable and decoded.get(offer.encoding, offer.variable)


def har_journey(entries: list[Entry], draft: HarDraft) -> Json:
    """The requests in order or side by side, as they were made, with the pauses between them."""
    # Unless the recording shows a session's start, its cookies are a credential.
    has_own_session = any(
        name.lower() == "set-cookie" and _has_session(value)
        for entry in entries
        for name, value in entry.exchange.headers
    )
    blocks = [burst.steps() for burst in _bursts(entries, draft, has_own_session=has_own_session)]
    # A user keeps its cookies, so it logs in only once, unless each pass ends by logging out.
    logins = [at for at, steps in enumerate(blocks[:-1], 1) if _logs_in(steps)]
    logs_out = any(_LOGOUT.search(split_url(each.exchange.url)[2]) for each in entries)
    setup = logins[0] if logins and not logs_out else 0
    return draft.document(
        f"Recording of {draft.params.get('base', '').partition('://')[2]}",
        [step for steps in blocks[setup:] for step in steps],
        [step for steps in blocks[:setup] for step in steps],
    )


def _bursts(entries: list[Entry], draft: HarDraft, *, has_own_session: bool) -> list[Burst]:
    bursts: list[Burst] = []
    fetched: set[str] = set()
    busy_until = entries[0].started_ms if entries else 0
    think_ms = 0.0
    for entry in entries:
        think_ms += max(0, entry.started_ms - busy_until)
        busy_until = max(busy_until, entry.ended_ms)
        url, draft.notes.place = entry.exchange.url, entry.place
        if entry.is_static and (
            not bursts or url in fetched or not _is_worth_fetching(entry, draft)
        ):
            continue
        steps = [] if entry.is_static else _steps(entry, draft, has_own_session=has_own_session)
        stands_alone = leads_on(entry) or _logs_in(steps)
        if bursts and think_ms >= _LEAST_THINK_MS:
            bursts.append(Burst(min(round(think_ms), _MOST_THINK_MS)))
        elif not bursts or stands_alone or not bursts[-1].takes(entry, steps):
            bursts.append(Burst())
        burst, think_ms = bursts[-1], 0
        if entry.is_static:
            fetched.add(url)
            _add_asset(entry, burst, draft, has_own_session=has_own_session)
        else:
            _take_answer(entry, steps, draft)
            burst.requests.append((entry, steps))
            burst.stands_alone = stands_alone
    return bursts


def _is_worth_fetching(asset: Entry, draft: HarDraft) -> bool:
    """Whether to fetch an asset: the server sent it whole, and it needs no credential but
    cookies."""
    exchange = asset.exchange
    if not draft.options.assets or asset.is_cached or exchange.status != 200:
        return False
    holds_secret = any(map(draft.secrets.holds, re.split("[/?&=]", exchange.url)))
    has_login = header(exchange.request_headers, "authorization")
    return not (holds_secret or has_login or find_credentials(exchange.url))


def _add_asset(asset: Entry, burst: Burst, draft: HarDraft, *, has_own_session: bool) -> None:
    """One step fetches all assets of an origin, so that a result has one row for them."""
    base, path, query = draft.below_base(asset.exchange.url)
    if base not in burst.assets:
        headers = [each for each in asset.exchange.request_headers if _FOR_ASSETS.match(each[0])]
        headers += _recorded_session(asset, has_own_session=has_own_session)
        request = draft.request("GET", split_url(asset.exchange.url)[0], headers)
        step = draft.step(request | {"url": f"{base}/{{{{item}}}}"}, "assets")
        burst.assets[base] = {"type": "group", "parallel": AT_ONCE, "each": [], "steps": [step]}
    burst.assets[base]["each"].append(escaped(path[1:] + (f"?{query}" if query else "")))
    burst.assets_ended_ms = max(burst.assets_ended_ms, asset.ended_ms)


def _recorded_session(entry: Entry, *, has_own_session: bool) -> Pairs:
    """The recorded `Cookie` header, if users cannot get a session of their own."""
    sent = entry.exchange.request_headers
    cookies = "; ".join(value for key, value in sent if key.lower() == "cookie")
    return [("Cookie", cookies)] if not has_own_session and _has_session(cookies) else []


def _has_session(cookies: str) -> bool:
    return any(each.place.is_session_cookie for each in find_credentials(cookies, Place("cookie")))


def _logs_in(steps: list[Json]) -> bool:
    return any(_PASSWORD.search(str(each.get("request", {}).get("body"))) for each in steps)


def _steps(entry: Entry, draft: HarDraft, *, has_own_session: bool) -> list[Json]:
    exchange = entry.exchange
    headers = [
        each for each in exchange.request_headers if each[0].lower() not in _OF_THE_RECORDING
    ]
    body, more = _body(entry, header(headers, "content-type"), draft)
    if "multipart" in more or (body is None and not more):
        headers = [each for each in headers if each[0].lower() != "content-type"]
    if "body_file" not in more and (coding := header(headers, "content-encoding")):
        draft.notes.left_out(f"Content-Encoding: {coding}")  # The recorder has decompressed it.
        headers = [each for each in headers if each[0].lower() != "content-encoding"]
    headers += _recorded_session(entry, has_own_session=has_own_session)
    request = draft.request(exchange.method, exchange.url, headers, body) | more
    steps = [draft.step(request, _name(entry))]
    if not 200 <= exchange.status < 300 and exchange.status != 304:
        if exchange.status < 400:  # What the browser asked for next is a step of its own.
            request["follow_redirects"] = False
        steps.append({"type": "assert_status", "status": exchange.status})
    return steps


def _name(entry: Entry) -> str:
    words = re.findall(r"/([A-Za-z][A-Za-z_.-]{0,29})(?=/|$)", split_url(entry.exchange.url)[2])
    return " ".join([entry.exchange.method.lower(), *words[-2:]])


def _take_answer(entry: Entry, steps: list[Json], draft: HarDraft) -> None:
    exchange = entry.exchange
    if not entry.has_answer:
        draft.notes.warn("import.answer_missing")
    page = text_of(exchange.body, exchange.headers, "replace")
    draft.offers.add(steps, split_url(exchange.url)[2], exchange.headers, page)
    location = header(exchange.headers, "location")
    # A Location without a digit or a query is the same for every user, and needs no extract.
    _, _, path, query = split_url(location if "://" in location else f"host{location}")
    if re.match("/(?!/)|https?://", location) and (query or re.search("[0-9]", path)):
        with suppress(ValueError):
            offer = Offer(steps, "header", "location", "", "Location")
            draft.locations[urljoin(exchange.url, location)] = offer, location


def _body(entry: Entry, kind: str, draft: HarDraft) -> tuple[str | None, Json]:
    """The body as text, or else the request's fields that hold it."""
    if not entry.has_request:
        draft.notes.warn("import.body_missing")
    sent = entry.exchange.request_body
    if not sent:
        parts = _listed_parts(entry.post, draft)
        return None, {"multipart": parts} if parts else {}
    if boundary := re.search(r'(?i)^multipart/.*boundary="?([^";]+)', kind):
        parts = _recorded_parts(sent, boundary[1], draft)
        if any("{{" in part.get("value", "") for part in parts):
            return None, {"multipart": parts}
    with suppress(UnicodeDecodeError):
        if b"\0" not in sent:
            return sent.decode(), {}
    # Bytes cannot hold a template, so a text in another charset that needs one is sent as UTF-8.
    written = text_of(sent, [("Content-Type", kind)], "replace")
    if not boundary and find_credentials(written):
        draft.notes.warn("import.sent_otherwise", given=kind, sent="UTF-8")
        return written, {}
    return None, {"body_file": inline_file("body", sent)}


def _listed_parts(post: Json, draft: HarDraft) -> list[Json]:
    parts = []
    for param in objects(post.get("params")):
        name, content, kind = (text(param.get(key)) for key in ("name", "value", "contentType"))
        parts.append(_part(name, as_sent(content, kind), kind, param.get("fileName"), draft))
    return parts


def _recorded_parts(body: bytes, boundary: str, draft: HarDraft) -> list[Json]:
    parts = []
    for piece in body.split(f"--{boundary}".encode(errors="replace"))[1:-1]:
        found = _PART.fullmatch(piece)
        if found:
            lines = found["head"].decode(errors="replace")
            head: Pairs = re.findall(
                r'(?i)\b(name|filename|content-type)(?:="|: *)([^"\r]*)', lines
            )
            name, kind = header(head, "name"), header(head, "content-type")
            filename = header(head, "filename") if "filename=" in lines else None
            parts.append(_part(name, found["content"], kind, filename, draft))
    return parts


def _part(name: str, data: bytes, kind: str, filename: object, draft: HarDraft) -> Json:
    part: Json = {"name": draft.literal(name)} | ({"content_type": kind} if kind else {})
    if filename is None:
        return part | {"value": draft.value(name, data.decode(errors="replace"))}
    if filename and not data:  # Chrome does not record the content of a file.
        draft.notes.warn("import.file_missing", path=text(filename))
    return part | {"file": inline_file(text(filename), data)}
