"""The operations of asserts. Each raises LabError unless it holds. All are hot paths."""

from typing import Any

from signallab.documents.rendering import filled, planned
from signallab.errors import LabError
from signallab.templating.json_comparisons import UNARY, json_holds
from signallab.templating.matching import compare, compare_at
from signallab.text import as_text, cut
from workers.engine.answers import MAX_BODY, Answer, excerpt
from workers.engine.context import Context
from workers.engine.json_bodies import JsonFinder
from workers.engine.user import Operation, User

_KEPT_FOR_SAMPLES = 64 * 1024


class Check(Operation):
    """A step that only reads what the user has. Texts of its `node` that vary are a `Field`."""

    def __init__(self, node: Any, context: Context, then: Operation, otherwise: Operation) -> None:
        Operation.__init__(self, then, otherwise, node.id)
        self.node = planned(node, context.scope(node_id=node.id), context.varies)
        self.prepare()

    def prepare(self) -> None:
        """Work out what stays the same."""


class CheckStatus(Check):
    """Checks the latest response's status."""

    def prepare(self) -> None:
        status = self.node.status
        self._statuses = frozenset(status if isinstance(status, list) else [status])

    def run(self, user: User) -> Operation | None:
        response = response_of(user)
        status = response.status()
        if status not in self._statuses:
            facts: dict[str, Any] = {"expected": self.node.status, "actual": status}
            raise LabError("assert.status", field="status", detail=excerpt(response), **facts)
        if user.tracer is not None:
            user.tracer.note("step.status_is", {"status": status})
        return self.then


class CheckBody(Check):
    """Looks for texts in the latest response's body."""

    def run(self, user: User) -> Operation | None:
        response, scope = response_of(user), user.scope
        wanted, unwanted = filled(self.node.contains, scope), filled(self.node.not_contains, scope)
        if wanted is not None and not _is_in_body(wanted, response, "contains"):
            facts: dict[str, Any] = {"expected": cut(wanted), "detail": excerpt(response)}
            raise LabError("assert.body", field="contains", **facts)
        if unwanted is not None and _is_in_body(unwanted, response, "not_contains"):
            facts = {"expected": cut(unwanted), "detail": excerpt(response)}
            raise LabError("assert.body_has", field="not_contains", **facts)
        if user.tracer is not None:
            key = "assert.body" if wanted is None else "step.body_contains"
            user.tracer.note(key, {"expected": cut(unwanted if wanted is None else wanted)})
        return self.then


def _is_in_body(text: str, response: Answer, field: str) -> bool:
    # Only the body's text has the U+FFFD that stands for bytes that are not UTF-8.
    if text.encode() in response.content() or ("\ufffd" in text and text in response.text()):
        return True
    if response.is_truncated():
        raise LabError("assert.body_cut", field=field, expected=cut(text), max_mib=MAX_BODY >> 20)
    return False


class CheckJson(Check):
    """Compares what a path finds in the latest response's JSON."""

    def prepare(self) -> None:
        self._finder = JsonFinder(self.node.expr)

    def run(self, user: User) -> Operation | None:
        response, op = response_of(user), self.node.op
        expr, expected = filled(self.node.expr, user.scope), filled(self.node.expected, user.scope)
        try:
            # In a stream, a later event may have the `error` that is null in the first.
            matches = self._finder.find(response, expr, op == "empty" or op == "not_empty")
            is_plain = self._finder.is_plain(expr)
            if not json_holds(matches, op, expected, is_plain=is_plain):
                if not matches:
                    raise self._finder.missing(response, expr)
                actual = as_text(matches[0] if is_plain and len(matches) == 1 else matches[:100])
                facts = _json_test(expr, op, expected)
                raise LabError("assert.json", actual=cut(actual), **facts)
        except LabError as error:
            raise LabError(error.problem.at(field="expr")) from None
        if user.tracer is not None:
            user.tracer.note("step.json_holds", _json_test(expr, op, expected))
        return self.then


def _json_test(expr: str, op: str, expected: str) -> dict[str, Any]:
    """As messages show it. Values are masked by the `name` that they stand under."""
    test = op if op in UNARY else f"{op} “{cut(expected)}”"
    return {"name": cut(expr), "test": test}


class CheckUrl(Check):
    """Checks the URL at which the latest request ended."""

    def prepare(self) -> None:
        tests = [(op, getattr(self.node, op)) for op in ("contains", "not_contains", "matches")]
        self._tests: list[tuple[Any, Any]] = [each for each in tests if each[1] is not None]

    def run(self, user: User) -> Operation | None:
        url = response_of(user).url()
        for op, planned_text in self._tests:
            expected = filled(planned_text, user.scope)
            if not compare(url, op, expected):
                raise LabError("assert.url", field=op, url=cut(url), op=op, expected=cut(expected))
        if user.tracer is not None:
            user.tracer.note("step.url_is", {"url": cut(url)})
        return self.then


class CheckHeader(Check):
    """Looks for texts in one of the latest response's headers."""

    def run(self, user: User) -> Operation | None:
        node, scope = self.node, user.scope
        name, wanted = filled(node.name, scope), filled(node.contains, scope)
        unwanted, value = filled(node.not_contains, scope), header_of(response_of(user), name)
        if value is None:
            if wanted is not None or unwanted is None:
                raise LabError("assert.header_missing", field="name", name=cut(name))
            if user.tracer is not None:
                user.tracer.note("assert.header_missing", {"name": cut(name)})
            return self.then
        if wanted is not None and wanted not in value:
            facts: dict[str, Any] = {"expected": cut(wanted), "name": name, "actual": cut(value)}
            raise LabError("assert.header", field="contains", **facts)
        if unwanted is not None and unwanted in value:
            facts = {"expected": cut(unwanted), "name": name, "actual": cut(value)}
            raise LabError("assert.header_has", field="not_contains", **facts)
        if user.tracer is not None:
            user.tracer.note("step.header_is", {"name": name, "actual": cut(value)})
        return self.then


class CheckLatency(Check):
    """Checks how long the latest response took."""

    def run(self, user: User) -> Operation | None:
        response, max_ms = response_of(user), self.node.max_ms
        if (response.ended - response.began) * 1000 > max_ms:
            raise LabError("assert.latency", field="max_ms", actual=response.latency_ms, max=max_ms)
        if user.tracer is not None:
            user.tracer.note("step.latency_within", {"actual": response.latency_ms, "max": max_ms})
        return self.then


class CheckValue(Check):
    """Compares a value with the expected one."""

    def run(self, user: User) -> Operation | None:
        node = self.node
        value, expected = filled(node.value, user.scope), filled(node.expected, user.scope)
        if not compare_at(("value",), value, node.op, expected):
            raise LabError("assert.value", field="value", **compared(value, node.op, expected))
        if user.tracer is not None:
            user.tracer.note("step.holds", compared(value, node.op, expected))
        return self.then


class LetGo(Operation):
    """Follows the last check of a body, so that users who pause do not each hold a large one."""

    def run(self, user: User) -> Operation | None:
        if user.answer is not None:
            user.answer.let_go(_KEPT_FOR_SAMPLES)
        return self.then


def compared(value: str, op: str, expected: str) -> dict[str, Any]:
    """A comparison, as messages show it."""
    return {"value": cut(value), "op": op, "expected": cut(expected)}


def response_of(user: User) -> Answer:
    """The latest response, or a LabError if there is none."""
    if user.response is None:
        raise LabError("graph.needs_http")
    return user.response


def header_of(response: Answer, name: str) -> str | None:
    """All values of a header, with commas between."""
    values = response.header_values(name.strip().lower().encode())
    return b", ".join(values).decode(errors="replace") if values else None
