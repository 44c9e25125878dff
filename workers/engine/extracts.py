"""The operation of an `extract`, for each place that it can read from. All are hot paths."""

import re
from operator import attrgetter
from typing import Any

import msgspec

from signallab.documents.files import parse_value
from signallab.errors import LabError
from signallab.templating import Parts, follow, parse_path
from signallab.templating.matching import first_match, regex
from signallab.text import as_text, cut
from workers.engine.answers import Answer
from workers.engine.checks import Check, excerpt, header_of, response_of
from workers.engine.user import Operation, User

#: A decoder steps over this many items of a list at most. Past that, it would be slow to make.
_MAX_POSITION = 256
#: msgspec cannot name a field with these characters.
_has_escape = re.compile(r'["\\\x00-\x1f]').search
#: Larger whole numbers need `parse_value`'s care.
_SMALL = 10**18


class Extract(Check):
    """Keeps a part of the latest response in a variable."""

    def run(self, user: User) -> Operation | None:
        response = response_of(user)
        try:
            value = self.find(user, response)
        except LabError as error:
            raise LabError(error.problem.at(field="expr")) from None
        user.keep(self.node.variable, value)
        if user.tracer is not None:
            facts = {"name": self.node.variable, "value": cut(as_text(value))}
            user.tracer.note("step.extracted", facts)
        return self.then

    def find(self, user: User, response: Answer) -> Any:
        raise NotImplementedError


class _Status(Extract):
    def find(self, user: User, response: Answer) -> Any:
        return response.status()


class _Body(Extract):
    def find(self, user: User, response: Answer) -> Any:
        return response.text()


class _Header(Extract):
    def find(self, user: User, response: Answer) -> Any:
        value = header_of(response, self.node.expr)
        if value is None:
            raise LabError("extract.header_missing", name=cut(self.node.expr))
        return value


class _Cookie(Extract):
    """It comes from the jar, whichever answer set it."""

    def find(self, user: User, response: Answer) -> Any:
        name = self.node.expr.strip()
        value = user.cookies.value_of(name.encode())
        if value is None:
            raise LabError("extract.cookie_missing", name=cut(name))
        return value.decode(errors="replace")


class _Regex(Extract):
    def prepare(self) -> None:
        self._regex = regex(self.node.expr)

    def find(self, user: User, response: Answer) -> Any:
        # RE2 searches UTF-8, and with text its wrapper would count characters in Python.
        content = response.content()
        found = first_match(self._regex, content if content.isascii() else response.text().encode())
        if found is None:
            detail = excerpt(response) or ""
            raise LabError("extract.no_match", pattern=cut(self.node.expr), detail=detail)
        return found.decode(errors="replace")


class _Json(Extract):
    """A decoder that knows the way to the value steps over the rest without building it."""

    def prepare(self) -> None:
        self._path = parse_path(self.node.expr)
        way = _way_to(self._path)
        self._decode = way and msgspec.json.Decoder(way).decode
        self._value_of = attrgetter(".".join(["on"] * len(self._path)))

    def find(self, user: User, response: Answer) -> Any:
        if self._decode:
            try:
                value = self._value_of(self._decode(response.content()))
                if type(value) is str or (type(value) is int and -_SMALL < value < _SMALL):
                    return value
                return parse_value(msgspec.json.encode(value))
            except (ValueError, RecursionError):
                pass  # Reading all of it says why, or finds a number that names a key.
        try:
            document = parse_value(response.text().removeprefix("\ufeff"))
        except ValueError:
            code = "extract.body_cut" if response.is_truncated() else "extract.not_json"
            raise LabError(code, detail=excerpt(response)) from None
        try:
            return follow(document, self._path, "$")
        except LabError as error:
            facts = error.problem.params
            raise LabError("extract.path_missing", path=self.node.expr, **facts) from None


def _way_to(path: Parts) -> Any:
    """A type whose field `on` leads along the path, or None if there can be none."""
    way: Any = Any
    for part in reversed(path):
        if isinstance(part, str) and not _has_escape(part):
            way = msgspec.defstruct("Member", [("on", way)], rename={"on": part}, gc=False)
        elif isinstance(part, int) and part <= _MAX_POSITION:
            fields = [(f"before{at}", msgspec.Raw) for at in range(part)] + [("on", way)]
            way = msgspec.defstruct("Item", fields, array_like=True, gc=False)
        else:
            return None
    return way if path else None


#: By an extract's `from`.
EXTRACTS: dict[str, type[Extract]] = {
    "status": _Status,
    "body": _Body,
    "header": _Header,
    "cookie": _Cookie,
    "regex": _Regex,
    "json": _Json,
}
