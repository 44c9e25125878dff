"""The routes that take the page's forms."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from http_front.bodies import arguments_in, json_body
from http_front.calls import json_response
from http_front.host import Host
from http_front.page.forms import LoadForm, SteerForm, field_of
from http_front.page.routes import words_for
from http_front.starting import StartRequest
from signallab.errors import LabError
from signallab.problems import Problem
from signallab.runtime.confinement import confined_to
from signallab.wording import Wording
from signallab.wording.numbers import in_language

F = TypeVar("F", bound=Struct)


def form_routes(host: Host, *, watched: bool) -> list[Route]:
    """A `watched` host starts nothing."""

    async def start(form: LoadForm, words: Wording) -> Any:
        with confined_to():  # A URL may name a script.
            document = await asyncio.to_thread(form.document, words.language)
        return await host.call(await StartRequest(document).start(host))

    async def steer(form: SteerForm, words: Wording) -> Any:
        steered = await host.call(form.command(words.language))
        return {"seconds": steered.seconds}

    steering = _route("/forms/steer", SteerForm, steer)
    return [steering] if watched else [steering, _route("/forms/load", LoadForm, start)]


def _route(path: str, kind: type[F], act: Callable[[F, Wording], Awaitable[Any]]) -> Route:
    async def submit(request: Request) -> Response:
        words = words_for(request)
        form = await arguments_in(await json_body(request, kind), kind)
        try:
            return json_response(await act(form, words))
        except LabError as error:
            problems = [
                _worded(each, words) | {"field": field_of(each, form)} for each in error.problems
            ]
            return json_response(problems[0] | {"problems": problems}, 422)

    return Route(path, submit, methods=["POST"])


def _worded(found: Problem, words: Wording) -> dict[str, Any]:
    """Without its place, as it will stand there."""
    params = {name: _as_shown(name, value, words.language) for name, value in found.params.items()}
    return words.error(replace(found, node=None, field=None, params=params))


def _as_shown(name: str, value: Any, language: str) -> Any:
    """A form takes limits with a decimal comma too. In Arabic, a URL must keep its own order."""
    if name in ("min", "max") and isinstance(value, float):
        return in_language(f"{value:.10g}", language)
    if language == "ar" and name in ("value", "schemes"):
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
        return f"\u2066{text}\u2069"
    return value
