"""The routes that a browser visits. What the page shows, it asks of the ordinary API."""

import base64
import hashlib
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from http_front.access import SIGN_IN_PATH, Access
from http_front.bodies import limited_body
from http_front.serving import log
from http_front.sessions import LIFETIME_S
from signallab.documents.relays import PRESETS
from signallab.errors import LabError
from signallab.exporting.page import STYLE
from signallab.settings import choose_language
from signallab.version import __version__
from signallab.wording import LANGUAGES, Wording, wording

_FOLDER = Path(__file__).parent
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
#: The page is given the messages whose ids begin like this.
_TOPICS = (
    *("page.", "report.", "chart.", "label.", "column."),
    *("outcome.", "state.", "verdict.", "term."),
)
_SIGN_OUT_PATH = "/sign-out"
_MAX_FORM = 4096
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src {style}; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
#: With a stricter referrer policy, browsers send `Origin: null` with the sign-in form.
HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Page:
    """The page's routes. With `watched` it belongs to one command, and can start nothing."""

    def __init__(self, access: Access, *, watched: bool) -> None:
        self._access = access
        self._watched = watched
        self.routes = [
            Route("/", self._index),
            Route("/page/{name}", self._file),
            Route(SIGN_IN_PATH, self._sign_in, methods=["GET", "POST"]),
            Route(_SIGN_OUT_PATH, self._sign_out, methods=["POST"]),
        ]

    async def _index(self, request: Request) -> Response:
        words = words_for(request)
        facts = {
            "messages": _messages(words),
            "presets": list(PRESETS),
            "watched": self._watched,
        }
        values = {"has_token": bool(self._access.token), "language_query": _query(request)}
        return _html("index.html", words, "'self'", facts=facts, **values)

    async def _file(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in _files():
            raise HTTPException(404)
        return Response(_files()[name], headers=HEADERS, media_type=_MEDIA_TYPES[Path(name).suffix])

    async def _sign_in(self, request: Request) -> Response:
        sessions = self._access.sessions
        # After "./", whatever `next` holds is a path on this host.
        onward = "./" + (request.query_params.get("next") or _query(request))
        if not sessions:
            return RedirectResponse(onward, 303)
        if request.method != "POST":
            return _sign_in_form(request, is_wrong=False)
        form = parse_qs((await limited_body(request, _MAX_FORM)).decode("latin-1"))
        if not self._access.is_token(form.get("token", [""])[0]):
            log.warning("A sign-in from %s had a wrong token", request.client and request.client[0])
            return _sign_in_form(request, is_wrong=True)
        response = RedirectResponse(onward, 303)
        # Behind a proxy that ends TLS, only the Origin tells that the browser uses it.
        origin = request.headers.get("origin", request.url.scheme)
        # Lax lets a link in a chat open a run. Whatever acts is a POST, which it does not cover.
        response.set_cookie(
            sessions.cookie_name,
            sessions.begin(),
            max_age=LIFETIME_S,
            secure=origin.startswith("https"),
            httponly=True,
            samesite="lax",
        )
        return response

    async def _sign_out(self, request: Request) -> Response:
        response = RedirectResponse(f".{SIGN_IN_PATH}{_query(request)}", 303)
        if self._access.sessions:
            response.delete_cookie(self._access.sessions.cookie_name, httponly=True)
        return response


def words_for(request: HTTPConnection) -> Wording:
    """In the language of `?lang=`, else in the browser's."""
    return wording(choose_language(request.query_params.get("lang") or _browsers_language(request)))


def is_visit(request: HTTPConnection) -> bool:
    """Whether a browser will show the answer. Some HTTP libraries ask for HTML too."""
    method, path = request.scope.get("method"), request.scope["path"]
    is_for_people = method in ("GET", "HEAD") or path in (SIGN_IN_PATH, _SIGN_OUT_PATH)
    wants_html = "text/html" in request.headers.get("accept", "")
    has_bearer = request.headers.get("authorization", "").lower().startswith("bearer")
    return is_for_people and wants_html and not has_bearer


def refused_visit(request: HTTPConnection, status: int, error: LabError) -> Response:
    """A page that says what is wrong, or the way through sign-in and back to this address."""
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    # Addresses are relative, because a proxy may serve the host under a path of its own.
    root = "../" * (path.count("/") - 1) or "./"
    if status == 401:
        is_page = path not in ("/", _SIGN_OUT_PATH)
        onward = {"next": f"{quote(path[1:])}?{query}".rstrip("?")} if is_page else {}
        return RedirectResponse(f"{root}{SIGN_IN_PATH[1:]}{_query(request, **onward)}", 303)
    words, home = wording(_browsers_language(request)), root
    with suppress(LabError):  # The error may be that the language is unknown.
        words, home = words_for(request), root + _query(request)
    messages = [words.problem(each) for each in error.problems]
    return _plain_page("error.html", words, status, messages=messages, home=home)


def _browsers_language(request: HTTPConnection) -> str:
    """The first of those that it asks for that we speak."""
    asked = re.findall(r"(?:^|,)\s*([a-z]+)", request.headers.get("accept-language", "").lower())
    return next((each for each in asked if each in LANGUAGES), "en")


def _query(request: HTTPConnection, **more: str) -> str:
    """The query for the next address, which keeps a language that was chosen."""
    language = request.query_params.get("lang")
    values = more | ({"lang": language} if language else {})
    return f"?{urlencode(values)}" if values else ""


def _sign_in_form(request: Request, *, is_wrong: bool) -> Response:
    status = 401 if is_wrong else 200
    return _plain_page("sign_in.html", words_for(request), status, is_wrong=is_wrong)


def _plain_page(template: str, words: Wording, status: int, **values: Any) -> Response:
    """Its style is inline, because no file is served before signing in."""
    style = "".join(_files()[name] for name in ("report.css", "page.css", "live.css"))
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    response = _html(template, words, f"'sha256-{digest}'", style=style, **values)
    response.status_code = status
    return response


def _html(template: str, words: Wording, style_source: str, **values: Any) -> Response:
    page = _templates().get_template(template)
    text = page.render(language=words.language, t=words.text, version=__version__, **values)
    policy = _POLICY.format(style=style_source)
    return HTMLResponse(text, headers=HEADERS | {"Content-Security-Policy": policy})


@cache
def _templates() -> Any:
    import jinja2

    loader = jinja2.FileSystemLoader(_FOLDER)
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)


@cache
def _files() -> dict[str, str]:
    paths = (path for path in (_FOLDER / "static").iterdir() if path.suffix in _MEDIA_TYPES)
    return {path.name: path.read_text("utf-8") for path in (*paths, STYLE)}


@cache
def _messages(words: Wording) -> dict[str, list[str]]:
    return words.templates(_TOPICS)
