"""The operation of a `set`."""

from typing import Any

from signallab.documents.files import MAX_DEPTH, parse_value
from signallab.errors import LabError
from signallab.templating import compile_template, json_template
from signallab.templating.scope import Scope
from workers.engine.context import Context
from workers.engine.json_bodies import keepable
from workers.engine.user import Operation, User


class Assignment:
    """One variable, and the template of its value."""

    def __init__(self, name: str, written: Any) -> None:
        self.name = name
        self._is_json = not isinstance(written, str)
        self._template = compile_template(json_template(written) if self._is_json else written)

    def value(self, scope: Scope) -> Any:
        """A hot path."""
        if not self._is_json:
            value = self._template.value(scope)
            return keepable(value) if type(value) is int else value
        try:
            return parse_value(self._template.render(scope))
        except ValueError:  # A loop can put a value into itself again and again.
            raise LabError("file.too_deep", path=self.name, max=MAX_DEPTH) from None


class SetVariables(Operation):
    """Sets variables in the order written, so that each value can read those before it."""

    def __init__(self, node: Any, context: Context, then: Operation, otherwise: Operation) -> None:
        Operation.__init__(self, then, otherwise, node.id)
        self._assignments = [Assignment(name, written) for name, written in node.values.items()]

    def run(self, user: User) -> Operation | None:
        """A hot path."""
        for assignment in self._assignments:
            try:
                user.keep(assignment.name, assignment.value(user.scope))
            except LabError as error:
                raise LabError(error.problem.at(field=("values", assignment.name))) from None
        if user.tracer is not None:
            user.tracer.note("step.set", {"names": [each.name for each in self._assignments]})
        return self.then
