"""The credentials in variables, parameters and rows: by their names, and by where they are sent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from signallab.credentials.finding import Found, find_credentials, replaced
from signallab.credentials.places import Place, place_within
from signallab.templating import structured
from signallab.text import as_text, compact_json

#: Under load, a variable of more characters than this is not searched whole.
_MOST_SEARCHED = 4096
#: Following copies would never end for a variable that is set from its own parts, so flows have
#: these limits.
_LONGEST_PATH, _MOST_FLOWS = 6, 2048


class Flow(NamedTuple):
    """A part of a variable, parameter or row that a document sends to a place for credentials."""

    #: The name, and then the keys inside it. Positions in lists are left out.
    path: tuple[str, ...]
    place: Place


class Copy(NamedTuple):
    """`target` is made from `source`, so if the first is a credential then the second is too."""

    target: tuple[str, ...]
    source: tuple[str, ...]


def through_copies(flows: Iterable[Flow], copies: Sequence[Copy]) -> list[Flow]:
    """The flows, plus a flow for every value that a sent value was made from, however
    indirectly."""
    found = list(dict.fromkeys(flows))
    known, most = set(found), len(found) + _MOST_FLOWS
    for path, place in found:  # The list grows as it is read.
        for target, source in copies:
            if path[: len(target)] == target[: len(path)]:
                onward = Flow((*source, *path[len(target) :])[:_LONGEST_PATH], place)
                if onward not in known and len(found) < most:
                    known.add(onward)
                    found.append(onward)
    return found


def with_credentials_changed(
    variables: Mapping[str, Any], flows: Sequence[Flow], change: Callable[[Found, str], str]
) -> dict[str, Any]:
    """A copy in which each credential is what `change` gives for it and its written text."""

    def changed(value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {key: changed(each, (*path, str(key))) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [changed(each, path) for each in value]
        if type(value) not in (str, int):
            return value
        text = str(value)
        sent_to = [flow.place for flow in flows if path[: len(flow.path)] == flow.path]
        places = [*sent_to, place_within(path[-3:-1] if type(value) is str else (), path[-1])]
        place = next((each for each in places if each.may_hold and each.holds(text)), Place(""))
        # A parameter or a cell may be JSON, of which a template reads a part.
        is_read_into = any(flow.path[:-1][: len(path)] == path for flow in flows)
        if (sent_to or is_read_into) and text[:1] in ("{", "[") and structured(text) is not text:
            inner = changed(structured(text), path)
            return value if inner == structured(text) else compact_json(inner)
        finds = find_credentials(text, place)
        return replaced(text, finds, change) if finds else value

    return {name: changed(value, (name,)) for name, value in variables.items()}


def without_bulk(variables: Mapping[str, Any], flows: Sequence[Flow]) -> dict[str, Any]:
    """The variables, with each large one reduced to the parts that are sent as credentials.

    Searching a whole page for credentials would hold up a load.
    """

    def sent(value: Any, paths: list[tuple[str, ...]]) -> Any:
        if not paths or () in paths:
            return value if paths else None
        value = structured(value)
        if isinstance(value, list):
            return [sent(each, paths) for each in value]
        keys = {path[0] for path in paths} & value.keys() if isinstance(value, dict) else ()
        return {key: sent(value[key], [p[1:] for p in paths if p[0] == key]) for key in keys}

    return {
        name: sent(value, [flow.path[1:] for flow in flows if flow.path[0] == name])
        if len(as_text(value)) > _MOST_SEARCHED
        else value
        for name, value in variables.items()
    }


def credentials_in_cookies(pairs: Iterable[bytes]) -> list[str]:
    """The values of those cookies that are credentials."""
    cookies = b"; ".join(pairs).decode(errors="replace")
    return [found.value for found in find_credentials(cookies, Place("cookie"))]


def credentials_in(variables: Mapping[str, Any], flows: Sequence[Flow]) -> list[str]:
    """The values that are credentials."""
    values: list[str] = []

    def note(found: Found, _: str) -> str:
        values.append(found.value)
        return ""

    with_credentials_changed(variables, flows, note)
    return values
