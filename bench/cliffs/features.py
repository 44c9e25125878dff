"""The documented features that journeys are drawn from, in tables by their names.

A journey takes one entry of each of the first tables, and each of its requests one of each of the
others. An entry whose name is empty is the plain case, which is not worth a mention.
"""

import csv
import json
import random
from pathlib import Path
from typing import Any, NamedTuple

from bench.api import AUTHORITY
from bench.cliffs.floors import Work
from bench.cliffs.site import ERRORS, LAST_WORDS, REDIRECTS, SIZES_KB

Fields = dict[str, Any]

#: Stands for a drawn entry of `VALUES`, and for the variable that an extract has set.
VALUE, KEPT = "<value>", "<kept>"
PARAMS = {"host": "127.0.0.1", "greeting": "thé vert", "sizes": '["S", "M", "L"]'}
SECRETS = {"SIGNALLAB_SECRET_SHOP_KEY": "k3y-of-the-benchmark-shop"}

# For a whole journey.

#: Whether there is TLS, and the version.
TRANSPORTS = {
    "HTTP/1.1": (False, "1.1"),
    "HTTP/1.1 over TLS": (True, "1.1"),
    "HTTP/2": (False, "2"),
    "HTTP/2 over TLS": (True, "2"),
    "version by ALPN": (True, "auto"),
}
SIZES = {f"{kb} KB": kb for kb in SIZES_KB}
FRAMINGS = {"Content-Length": "length", "chunked": "chunked", "gzip": "gzip"}
#: Only without TLS, where wrk would resume its sessions and so do less work.
REUSE = {"": True, "no reuse": False}
#: Only for HTTP/1.1 without TLS, which needs no tunnel, so that nginx can be its own proxy.
PROXIES: dict[str, Fields] = {"": {}, "proxy": {"proxy": "127.0.0.1:{{port}}"}}
TRUST: dict[str, Fields] = {
    "ca_file": {"ca_file": AUTHORITY},
    "verify off": {"verify": False},
    "server_name": {"ca_file": AUTHORITY, "server_name": "localhost"},
}
#: The URL's host, and further fields of each request.
HOSTS: dict[str, tuple[str, Fields]] = {
    "": ("127.0.0.1", {}),
    "host from a parameter": ("{{host}}", {}),
    "templated host": ('{{pick("127.0.0.1", "localhost")}}', {}),
    "connect_to": ("localhost", {"connect_to": "127.0.0.1"}),
}
_ROWS = [{"term": f"crème brûlée {number}"} for number in range(200)]
TABLES: dict[str, Fields] = {
    "": {},
    "CSV in a cycle": {"file": "rows.csv", "order": "cycle"},
    "JSON table at random": {"file": "rows.json", "order": "random"},
    "JSON lines per user": {"file": "rows.jsonl", "order": "per_user"},
    "unique rows": {"file": "many.csv", "order": "unique"},
    "rows in the document": {"rows": _ROWS[:20]},
}
SETUP = {"": False, "setup": True}

# For each request.


class Value(NamedTuple):
    template: str
    work: Work | None = None


_SIGNED = "order 123456"
VALUES = {
    "constant with a space": Value("green tea"),
    "parameter with an accent": Value("{{greeting}}"),
    "secret": Value("{{secret.SHOP_KEY}}"),
    "run and node": Value("{{run.id}}-{{run.seed}}-{{node.id}}"),
    "now": Value("{{now}}"),
    "now.iso": Value("{{now.iso}}"),
    "counter": Value("{{counter}}"),
    "user and pass": Value("{{journey.user}}-{{journey.pass}}"),
    "uuid": Value("{{uuid}}"),
    "random_int": Value("{{random_int(1, 1000)}}"),
    "random_float": Value("{{random_float(0, 100, digits=2)}}"),
    "pick with spaces and accents": Value('{{pick("green tea", "café", plain)}}'),
    "random_item": Value("{{random_item(sizes)}}"),
    "fake e-mail address": Value("{{fake(email)}}"),
    "fake name and city": Value("{{fake(name)}}, {{fake(city)}}"),
    "date": Value('{{date("%Y-%m-%d %H:%M", "+7d")}}'),
    "date with a random offset": Value('{{date("iso", concat(random_int(1, 30), "d"))}}'),
    "wave": Value("{{wave(sine, hz=2, min=0, max=100)}}"),
    "noise": Value("{{wave(noise)}}"),
    "whole arithmetic": Value("{{(counter * 7 + journey.user) % 100 - counter // 3}}"),
    "division": Value("{{counter / 7}}"),
    "computed index": Value("{{params.sizes[counter % 3]}}"),
    "default": Value('{{default(params.sizes[7], "no size")}}'),
    "length": Value('{{length(pick("green tea", "café"))}}'),
    "number": Value('{{number(pick("7", "12.5"))}}'),
    "round": Value("{{round(counter * 1.19, 2)}}"),
    "concat": Value('{{concat("order ", counter, " é")}}'),
    "json": Value("{{json(counter)}}"),
    "json_escape": Value('{{json_escape(pick("5\\" mug", "café"))}}'),
    "urlencode": Value('{{urlencode(pick("tea & mug", "café"))}}'),
    "urldecode": Value('{{urldecode(pick("green%20tea", "caf%C3%A9"))}}'),
    "base64": Value('{{base64(concat("user:", counter))}}'),
    "base64url": Value("{{base64url(uuid)}}"),
    "sha256": Value('{{sha256(concat("order ", counter))}}', Work("sha256", _SIGNED)),
    "md5": Value('{{md5(concat("order ", counter))}}', Work("md5", _SIGNED)),
    "words": Value("{{words(3, 8)}}"),
    "jwt": Value(
        """{{jwt(concat('{"sub": "user', counter, '"}'), secret.SHOP_KEY, HS256)}}""",
        Work("hmac", "x" * 64),
    ),
    "hmac_sha256": Value(
        '{{hmac_sha256(secret.SHOP_KEY, concat("order ", counter), "base64url")}}',
        Work("hmac", _SIGNED),
    ),
}
#: What follows the fixed part of the path, what follows the query, and further headers.
PLACES: dict[str, tuple[str, str, dict[str, str]]] = {
    "": ("items", "", {}),
    "value in the path": (f"items/{VALUE}", "", {}),
    "value in the query": ("search", f"&q={VALUE}", {}),
    "value in a header": ("items", "", {"X-Note": VALUE}),
    "templated header name": ("items", "", {"X-{{pick(Left, Right)}}": VALUE}),
}
BODIES: dict[str, Fields] = {
    "": {},
    "DELETE": {"method": "DELETE"},
    "templated method": {"method": "{{pick(PUT, PATCH)}}", "body": "note"},
    "text body": {"method": "PUT", "body": f"note: {VALUE}"},
    "JSON body": {"method": "POST", "body": {"note": VALUE, "lines": [{"sku": VALUE, "n": 2}]}},
    "form": {"method": "POST", "form": {"note": VALUE, "tag": ["thé", VALUE]}},
    "multipart with a file": {
        "method": "POST",
        "multipart": {"title": VALUE, "photo": {"file": "photo.png"}},
    },
    "body_file": {"method": "PATCH", "body_file": "photo.png"},
}


class Login(NamedTuple):
    #: What nginx demands as the first word of `Authorization`.
    scheme: str = ""
    fields: Fields = {}
    in_url: str = ""


_USER = {"username": "user{{journey.user}}", "password": "correct horse"}
LOGINS = {
    "": Login(),
    "Basic": Login("Basic", {"auth": {"scheme": "basic", **_USER}}),
    "Bearer": Login("Bearer", {"auth": {"scheme": "bearer", "token": "t-{{journey.user}}"}}),
    "Digest": Login("Digest", {"auth": {"scheme": "digest", **_USER}}),
    "login in the URL": Login("Basic", in_url="user{{journey.user}}:horse@"),
}
#: Digest hashes the request line, and then that hash with the login's, the nonces and a count.
DIGEST_WORK = (Work("md5", "x" * 60), Work("md5", "x" * 137))
#: How many cookies the answer sets, and the request's further headers.
COOKIES: dict[str, tuple[str, dict[str, str]]] = {
    "": ("", {}),
    "new cookie": ("1", {}),
    "cookies with Path, Expires and Max-Age": ("3", {}),
    "own Cookie header": ("", {"Cookie": "session=user{{journey.user}}"}),
}


class Outcome(NamedTuple):
    #: What nginx answers first, and what the step ends with.
    first: int = 200
    last: int = 200
    request: Fields = {}
    step: Fields = {}


OUTCOMES = {
    **{f"redirect {status}": Outcome(status) for status in REDIRECTS},
    "redirect with the same method": Outcome(302, request={"redirect_method": "same"}),
    "no Accept header": Outcome(request={"omit_headers": ["accept"]}),
    "redirect not followed": Outcome(302, 302, {"follow_redirects": False}),
    **{f"expected {status}": Outcome(status, status) for status in ERRORS},
    # It is never needed, because an attempt that is tried again counts as a failed request.
    "retry": Outcome(step={"retry": {"attempts": 3, "delay_ms": 0, "statuses": [429, 503]}}),
}


class Reading(NamedTuple):
    """What a journey does with an answer."""

    #: An extract that lacks its variable, or a check.
    step: Fields = {}
    body_format: str = "json"
    #: The work on the answer's body, which lacks its path.
    work: tuple[Work, ...] = ()
    #: How a later request uses what an extract has kept.
    use: str = KEPT
    request: Fields = {}


def _extract(source: str, expr: str = "", **more: str) -> Fields:
    return {"type": "extract", "from": source, "expr": expr, **more}


def _json_check(expr: str, op: str, expected: str = "") -> Fields:
    return {"type": "assert_json", "expr": expr, "op": op, "expected": expected}


def _of_items(keys: str) -> tuple[Work]:
    return (Work("json items", keys),)


def _stream(body_format: str, **limits: int) -> Reading:
    work = (Work("events", body_format),)
    return Reading({}, body_format, work, request={"stream": body_format, **limits})


_CSRF = 'name="csrf" value="([^"]+)"'
_CONTAINS = {"type": "assert_body", "contains": LAST_WORDS}
_CSRF_FIELD, _CSRF_VALUE = "input[name=csrf]", "//input[@name='csrf']/@value"
READINGS = {
    "": Reading(),
    "HTML unread": Reading({}, "html"),
    "extract a JSON key": Reading(_extract("json", "$.token"), work=(Work("json", "token"),)),
    "extract from a JSON list": Reading(
        _extract("json", "$.items[3].name"), work=(Work("json", "items"),)
    ),
    "extract a JSON object": Reading(
        _extract("json", "$.page"), work=(Work("json", "page"),), use=f"{KEPT}.sizes[-1]"
    ),
    "extract a default": Reading(
        _extract("json", "$.next", default="none"), work=(Work("json", "next"),)
    ),
    "extract a list of ids": Reading(
        _extract("json", "$.items[*].id"), work=_of_items("id"), use=f"length({KEPT})"
    ),
    "extract a random item": Reading(
        _extract("json", "$.items[*].id", take="random"), work=_of_items("id")
    ),
    "extract by a filter": Reading(
        _extract("json", f"$.items[?@.name == '{LAST_WORDS}'].id", take="first"),
        work=_of_items("id name"),
    ),
    "extract at any depth": Reading(
        _extract("json", "$..next", take="first"), work=(Work("whole json"),)
    ),
    "extract from an event": Reading(
        _extract("json", "$.name"), "sse", (Work("events", "sse"),), request={"stream": "sse"}
    ),
    "extract by CSS": Reading(
        _extract("css", _CSRF_FIELD, attribute="value"), "html", (Work("css", _CSRF_FIELD),)
    ),
    "extract by XPath": Reading(
        _extract("xpath", _CSRF_VALUE), "html", (Work("xpath", _CSRF_VALUE),)
    ),
    "extract from the URL": Reading(_extract("url")),
    "extract a random match": Reading(
        _extract("regex", _CSRF, take="random"), "html", (Work("regex", _CSRF),)
    ),
    "extract by regex": Reading(_extract("regex", _CSRF), "html", (Work("regex", _CSRF),)),
    "extract a header": Reading(_extract("header", "X-Request-Id"), "html"),
    "extract a cookie": Reading(_extract("cookie", "session")),
    "extract the status": Reading(_extract("status")),
    "extract the body": Reading(_extract("body"), "html", use=f"length({KEPT})"),
    "assert_status": Reading({"type": "assert_status"}),
    "assert_body on JSON": Reading(_CONTAINS, "json", (Work("search", LAST_WORDS),)),
    "assert_body on HTML": Reading(_CONTAINS, "html", (Work("search", LAST_WORDS),)),
    "not_contains": Reading(
        {"type": "assert_body", "not_contains": "Traceback"}, "html", (Work("search", "Traceback"),)
    ),
    "assert_json absent": Reading(
        _json_check("$.errors", "absent"), work=(Work("json", "errors"),)
    ),
    "assert_json eq": Reading(
        _json_check("$.page.sizes[0]", "eq", "S"), work=(Work("json", "page"),)
    ),
    "assert_json on each match": Reading(
        _json_check("$.items[*].price", "gt", "0"), work=_of_items("price")
    ),
    "assert_url": Reading({"type": "assert_url", "not_contains": "/sign-in"}),
    "assert_header": Reading({"type": "assert_header", "name": "Vary", "contains": "Encoding"}),
    "assert_latency": Reading({"type": "assert_latency", "max_ms": 10_000}),
    "server-sent events": _stream("sse", stream_max_ms=10_000),
    "stream of lines": _stream("lines", stream_max_events=100_000),
    "OpenAI stream": _stream("openai"),
}


def _holds(value: str, op: str, expected: str = "") -> Fields:
    return {"type": "assert_value", "value": value, "op": op, "expected": expected}


#: Steps that need no answer.
OTHER_STEPS: dict[str, Fields] = {
    "assert_value eq": _holds("{{journey.pass % 1}}", "eq", "0"),
    "assert_value ne": _holds("{{uuid}}", "ne", "none"),
    "assert_value lt": _holds("{{random_int(1, 6)}}", "lt", "7"),
    "assert_value le": _holds("{{random_float(0, 1)}}", "le", "1"),
    "assert_value gt": _holds("{{journey.user}}", "gt", "0"),
    "assert_value ge": _holds("{{now}}", "ge", "{{journey.pass}}"),
    "assert_value contains": _holds("{{uuid}}", "contains", "-"),
    "assert_value matches": _holds("{{uuid}}", "matches", "^[0-9a-f-]{36}$"),
    "assert_value empty": _holds('{{default(params.sizes[7], "")}}', "empty"),
    "set": {"type": "set", "values": {"nonce": "{{uuid}}", "cart": {"id": "{{nonce}}", "n": 1}}},
    "delay": {"type": "delay", "ms": 0, "jitter_ms": 1},
    "log": {"type": "log", "message": "pass {{journey.pass}}"},
}

_HALF_OF_THE_IDS = {"value": "{{answer_id}}", "op": "matches", "expected": "^[0-7]"}
#: What a request and its checks stand in. `choose` has a second option that does nothing.
FLOWS: dict[str, Fields] = {
    "choose": {"type": "choose"},
    "group": {"type": "group"},
    "when": {"type": "group", "when": {"value": "{{journey.pass % 2}}", "expected": "1"}},
    "times": {"type": "group", "times": 3},
    "until": {"type": "group", "until": _HALF_OF_THE_IDS, "max": 100},
    "each": {"type": "group", "each": "{{sizes}}", "variable": "size"},
}

#: A load ends when its unique rows run out, so these must outlast the longest look.
_UNIQUE_ROWS = 300_000


def write_files(folder: Path, unique_rows: int = _UNIQUE_ROWS) -> None:
    """The tables and the upload that documents name."""
    (folder / "photo.png").write_bytes(random.Random(0).randbytes(2000))
    (folder / "rows.json").write_text(json.dumps(_ROWS))
    (folder / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in _ROWS))
    for name, count in (("rows.csv", len(_ROWS)), ("many.csv", unique_rows)):
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("term",), *((f"thé {n}",) for n in range(count))])
