"""The nginx that answers every drawn journey.

A path is `/FRAMING/KB/FORMAT/STATUS/` and then anything. In the query, `login` names the scheme
that the request must use, and `set` says how many cookies the answer sets. Redirects and errors
have the same body as a 200, so that all of a journey's answers are of one size.
"""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

from bench.api import CHUNKED, HEADERS, Api, api, issue_certificate

SIZES_KB = (1, 50)
REDIRECTS = (301, 302, 303, 307, 308)
ERRORS = (404, 422, 503)
#: Every body has these words near its end.
LAST_WORDS = "au revoir"

_FRAMINGS = {"length": "", "chunked": CHUNKED, "gzip": "gzip on; gzip_types *;"}
_WORDS = ("green", "tea", "café", "blue", "mug", "iron", "pot", "loose", "leaf", "crème", "jar")
#: nginx reads at most 4 KB as one word of its configuration, so a body is joined from pieces.
_PIECE = 2500

_MAPS = r"""
variables_hash_max_size 4096;
variables_hash_bucket_size 128;
map "$arg_login $http_authorization" $refused { default 1; "~^ " 0; "~^(\w+) \1 " 0; }
map $arg_set $new_session { default ""; ~. "session=$request_id; Path=/; HttpOnly"; }
map $arg_set $new_theme {
    default ""; 3 "theme=dark; Path=/; Expires=Thu, 01 Jan 2099 00:00:00 GMT";
}
map $arg_set $new_basket { default ""; 3 "basket=$request_id; Max-Age=3600; SameSite=Lax; Secure"; }
"""
_LOGIN = """
add_header WWW-Authenticate 'Digest realm="shop", qop="auth", nonce="$request_id"' always;
if ($refused) { return 401; }
"""
_COOKIES = "".join(
    f"add_header Set-Cookie $new_{name} always;" for name in ("session", "theme", "basket")
)


class _Format(NamedTuple):
    """A body is its start, as many items as fill it, and its end."""

    content_type: str
    start: str
    item: Callable[[int, str], str]
    end: str


def _record(number: int, name: str) -> str:
    return json.dumps({"id": number, "name": name, "price": number % 97 + 0.5}, ensure_ascii=False)


def _delta(number: int, text: str) -> str:
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": None}
    chunk = {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "choices": [choice]}
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n"


_FORMATS = {
    "json": _Format(
        "application/json",
        '{"token": "$request_id", "items": [',
        lambda number, name: _record(number, name) + ", ",
        _record(0, LAST_WORDS) + '], "page": {"next": "$request_id", "sizes": ["S", "M"]}}',
    ),
    "html": _Format(
        "text/html; charset=utf-8",
        "<!doctype html><title>Shop $request_id</title><ul>",
        lambda number, name: f'<li><a href="/items/{number}">{name}</a></li>\n',
        f'</ul><form><input name="csrf" value="$request_id"></form><p>{LAST_WORDS}</p>',
    ),
    "sse": _Format(
        "text/event-stream",
        "id: $request_id\n",
        lambda number, name: f"event: item\ndata: {_record(number, name)}\n\n",
        f"data: {LAST_WORDS}\n\n",
    ),
    "lines": _Format(
        "application/x-ndjson",
        '{"token": "$request_id"}\n',
        lambda number, name: _record(number, name) + "\n",
        _record(0, LAST_WORDS) + "\n",
    ),
    "openai": _Format(
        "text/event-stream", ": $request_id\n\n", _delta, _delta(0, LAST_WORDS) + "data: [DONE]\n\n"
    ),
}


class Answers(NamedTuple):
    """What all answers of one journey have in common, and wrk's beside it."""

    tls: bool
    kb: int
    framing: str
    #: False if each request opens a connection.
    reuse: bool = True

    def path(self, body_format: str = "json", status: int = 200) -> str:
        return f"/{self.framing}/{self.kb}/{body_format}/{status}/"

    @property
    def request_headers(self) -> dict[str, str]:
        return {"Accept-Encoding": "gzip"} if self.framing == "gzip" else {}


class Site(NamedTuple):
    plain: Api
    #: HTTP/2 without TLS, which needs a port of its own.
    prior_knowledge: Api
    #: Both versions, by ALPN.
    secure: Api

    def server(self, tls: bool, version: str = "1.1") -> Api:
        if tls:
            return self.secure
        return self.prior_knowledge if version == "2" else self.plain


@contextmanager
def site(folder: Path) -> Iterator[Site]:
    """Its certificate and authority are written into the folder."""
    http, locations = _MAPS, _LOGIN
    for kb, body_format in product(SIZES_KB, _FORMATS):
        variables, body = _body(body_format, kb)
        http += variables
        for framing in _FRAMINGS:
            locations += _locations(Answers(False, kb, framing), body_format, body)
    with (
        api(locations, http=http) as plain,
        api(locations, http=http, http2=True) as prior_knowledge,
        api(locations, http=http, http2=True, certificate=issue_certificate(folder)) as secure,
    ):
        yield Site(plain, prior_knowledge, secure)


def _body(name: str, kb: int) -> tuple[str, str]:
    """The variables that hold a body's items, and the body in terms of them."""
    shape, words, items = _FORMATS[name], random.Random(0), ""
    while len(shape.start + items + shape.end) < 1000 * kb - 100:
        items += shape.item(words.randrange(10**6), " ".join(words.choices(_WORDS, k=4)))
    pieces = {f"{name}_{kb}_{at}": items[at : at + _PIECE] for at in range(0, len(items), _PIECE)}
    variables = "".join(f"geo ${key} {{ default '{text}'; }}\n" for key, text in pieces.items())
    return variables, shape.start + "".join(f"${{{key}}}" for key in pieces) + shape.end


def _locations(answers: Answers, body_format: str, body: str) -> str:
    settings = f"""
        types {{ }} default_type "{_FORMATS[body_format].content_type}";
        {_FRAMINGS[answers.framing]} {HEADERS} {_COOKIES}
    """
    blocks = [
        f"location {answers.path(body_format, status)} {{ {settings} return {status} '{body}'; }}"
        for status in (200, *ERRORS)
    ]
    # `return 302` takes no body, so a redirect is an error page that has its status changed.
    moved = f"@{answers.framing}_{answers.kb}_{body_format}"
    target = answers.path(body_format) + "$request_id?login=$arg_login"
    blocks.append(
        f"location {moved} {{ {settings} add_header Location {target}; return 200 '{body}'; }}"
    )
    for status in REDIRECTS:
        path = answers.path(body_format, status)
        blocks.append(f"location {path} {{ error_page 418 ={status} {moved}; return 418; }}")
    return "\n".join(blocks)
