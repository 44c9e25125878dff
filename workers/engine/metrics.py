"""The operation of a `metric` step."""

from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.templating import compile_template
from workers.engine.context import Context
from workers.engine.user import Operation, User


class RecordMetric(Operation):
    """Gives the step's value to the observer, which fails it if that is not a finite number."""

    def __init__(
        self, node: nodes.Metric, context: Context, then: Operation, otherwise: Operation
    ) -> None:
        Operation.__init__(self, then, otherwise, node.id)
        self._name = node.name
        self._value = compile_template(node.value)
        self._observer = context.observer
        context.observer.declare(node.name)

    def run(self, user: User) -> Operation | None:
        try:
            value = self._observer.record(self._name, self._value.value(user.scope))
        except LabError as error:
            raise LabError(error.problem.at(field="value")) from None
        if user.tracer is not None:
            user.tracer.note("step.metric", {"metric": self._name, "number": f"{value:.15g}"})
        return self.then
