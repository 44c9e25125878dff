"""Follows a step's JSON path into a response: its body, or each event of its stream. Hot paths."""

from contextlib import suppress
from typing import Any

from signallab.documents.files import MAX_DEPTH, portable
from signallab.errors import LabError
from signallab.templating import follow
from signallab.templating.json_paths import JsonPath, json_path, parsed
from signallab.text import cut
from workers.engine.answers import Answer, excerpt, whole_body

#: Whole numbers beyond these may not fit into a result.
_LEAST, _MOST = -(10**18), 10**18


class JsonFinder:
    """`planned` is the step's path, as a text or a `Field`. `expr` is that path, rendered."""

    def __init__(self, planned: Any) -> None:
        self._steady = JsonPath(planned) if isinstance(planned, str) else None
        if self._steady is not None:
            self._steady.make_decoder()

    def is_plain(self, expr: str) -> bool:
        return self._path(expr).parts is not None

    def find(self, response: Answer, expr: str, needs_all: bool) -> list[Any]:
        """The matches. In a stream, a plain path stops at the first event that has it, unless the
        caller `needs_all`."""
        path = self._path(expr)
        try:
            matches = path.find_in(whole_body(response))
        except (ValueError, RecursionError):
            matches = _in_events(path, response, needs_all or path.parts is None)
        return matches

    def missing(self, response: Answer, expr: str) -> LabError:
        """The error for a path without a match. That of a plain one says which part is missing."""
        parts = self._path(expr).parts
        try:
            if parts:
                follow(parsed(response.content()), parts, "$")
        except LabError as error:
            return LabError("extract.path_missing", path=cut(expr), **error.problem.params)
        except (ValueError, RecursionError):
            pass  # It is a stream.
        return LabError("extract.no_match", pattern=cut(expr), detail=excerpt(response))

    def _path(self, expr: str) -> JsonPath:
        return json_path(expr) if self._steady is None else self._steady


def _in_events(path: JsonPath, response: Answer, needs_all: bool) -> list[Any]:
    """Events that are not JSON, such as `[DONE]`, are passed over, but one must be."""
    matches, has_json = [], False
    for event in response.events():
        with suppress(ValueError, RecursionError):
            matches += path.find_in(event)
            has_json = True
        if matches and not needs_all:
            break
    if not has_json:
        raise LabError("extract.not_json", detail=excerpt(response))
    return matches


def keepable(value: Any) -> Any:
    """The value as a variable can hold it."""
    if _is_portable(value, MAX_DEPTH - 1):
        return value
    try:
        return portable(value)
    except ValueError:  # It is nested too deeply.
        raise LabError("extract.not_json") from None


def _is_portable(value: Any, depth: int) -> bool:
    """Whether `portable` is sure to leave it as it is. That function takes far longer to tell."""
    if type(value) is int:
        return _LEAST < value < _MOST
    if type(value) is list or type(value) is dict:
        for each in value.values() if type(value) is dict else value:
            if not (depth and _is_portable(each, depth - 1)):
                return False
    return True
