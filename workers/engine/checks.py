"""The operations of asserts. Each raises LabError unless it holds. All are hot paths."""

from typing import Any

from signallab.documents.rendering import filled, planned
from signallab.errors import LabError
from signallab.templating.matching import compare_at
from signallab.text import cut
from workers.engine.answers import Answer
from workers.engine.context import Context
from workers.engine.user import Operation, User


class Check(Operation):
    """A step that only reads what the user has. Texts of its `node` that vary are a `Field`."""

    def __init__(self, node: Any, context: Context, then: Operation, otherwise: Operation) -> None:
        Operation.__init__(self, then, otherwise, node.id)
        self.node = planned(node, context.scope(node_id=node.id), context.varies)
        self.prepare()

    def prepare(self) -> None:
        """Work out what stays the same."""


class AssertStatus(Check):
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


class AssertBody(Check):
    """Looks for a text in the latest response's body."""

    def run(self, user: User) -> Operation | None:
        wanted, response = filled(self.node.contains, user.scope), response_of(user)
        # Only the text has the U+FFFD that stands for bytes that are not UTF-8.
        if wanted.encode() not in response.content() and wanted not in response.text():
            code = "assert.body_cut" if response.is_truncated() else "assert.body"
            raise LabError(code, field="contains", expected=cut(wanted), detail=excerpt(response))
        if user.tracer is not None:
            user.tracer.note("step.body_contains", {"expected": cut(wanted)})
        return self.then


class AssertHeader(Check):
    """Looks for a text in one of the latest response's headers."""

    def run(self, user: User) -> Operation | None:
        name, wanted = filled(self.node.name, user.scope), filled(self.node.contains, user.scope)
        value = header_of(response_of(user), name)
        if value is None:
            raise LabError("assert.header_missing", field="name", name=cut(name))
        if wanted not in value:
            facts: dict[str, Any] = {"expected": cut(wanted), "name": name, "actual": cut(value)}
            raise LabError("assert.header", field="contains", **facts)
        if user.tracer is not None:
            user.tracer.note("step.header_is", {"name": name, "actual": cut(value)})
        return self.then


class AssertLatency(Check):
    """Checks how long the latest response took."""

    def run(self, user: User) -> Operation | None:
        response, max_ms = response_of(user), self.node.max_ms
        if (response.ended - response.began) * 1000 > max_ms:
            raise LabError("assert.latency", field="max_ms", actual=response.latency_ms, max=max_ms)
        if user.tracer is not None:
            user.tracer.note("step.latency_within", {"actual": response.latency_ms, "max": max_ms})
        return self.then


class AssertValue(Check):
    """Compares a value with the expected one."""

    def run(self, user: User) -> Operation | None:
        node = self.node
        value, expected = filled(node.value, user.scope), filled(node.expected, user.scope)
        if not compare_at(("value",), value, node.op, expected):
            raise LabError("assert.value", field="value", **compared(value, node.op, expected))
        if user.tracer is not None:
            user.tracer.note("step.holds", compared(value, node.op, expected))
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


def excerpt(response: Answer) -> str | None:
    """The beginning of the body, for an error's detail."""
    return cut(response.content()[:1000].decode(errors="replace")) or None
