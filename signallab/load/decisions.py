"""A journey's own decisions: which option to take, how long to pause, and how often to repeat.

Each is prepared once, as a function of the user's scope. These functions are a hot path, and may
raise LabError.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from signallab.documents.fields import texts
from signallab.documents.nodes import Node
from signallab.documents.rendering import Field, filled, planned
from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.experiments.nodes.journeys import MAX_ROUNDS, step_lists
from signallab.templating import Scope, Template, as_str, compile_template, structured
from signallab.templating.matching import compare_at
from signallab.text import cut


def chooser(choose: nodes.Choose) -> Callable[[Scope], int]:
    """A function that gives the position of the option to take."""
    sums = list(accumulate(option.weight for option in choose.options))
    limits = [int(each / sums[-1] * 2**64) for each in sums]
    return lambda scope: bisect_right(limits, scope.draw())


def pauser(delay: nodes.Delay) -> Callable[[Scope], int]:
    """A function that gives how long to pause, in ms."""
    plan = planned(delay, Scope({}), lambda _: True)

    def pause_ms(scope: Scope) -> int:
        ms: int = filled(plan.ms, scope)
        jitter_ms: int = filled(plan.jitter_ms, scope)
        return ms + (scope.draw() % (jitter_ms + 1) if jitter_ms else 0)

    return pause_ms


def rounds(group: nodes.Group) -> Callable[[Scope], Iterator[None]]:
    """Gives an iterator that yields before each round of the group's steps.

    It tests `when` first, sets the variable of `each` before a round, and tests `until` after one.
    """
    when = group.when and _condition(group.when, "when")
    until = group.until and _condition(group.until, "until")
    counted = next((Field(t, t.template()) for t in texts(group) if t.path == ("times",)), None)
    each = None if group.each is None else compile_template(group.each)

    def each_round(scope: Scope) -> Iterator[None]:
        if when and not when(scope)[0]:
            return
        if until:
            for _ in range(group.max or 1):
                yield
                holds, value = until(scope)
                if holds:
                    return
            raise LabError("journey.until_limit", field="max", max=group.max, value=cut(value, 60))
        if each is not None:
            for item in _items_of(each, scope):
                scope.variables[group.variable] = item
                yield
            return
        times = counted.render(scope) if counted else group.times
        for _ in range(1 if times is None else times):
            yield

    return each_round


def _items_of(each: Template, scope: Scope) -> list[Any]:
    """The list that a group's `each` gives."""
    try:
        items = structured(each.value(scope))
        if not isinstance(items, list):
            raise LabError("node.not_list", value=cut(as_str(items), 40))
        if len(items) > MAX_ROUNDS:
            raise LabError("node.too_many", max=MAX_ROUNDS, size=len(items))
    except LabError as error:
        raise LabError(error.problem.at(field="each")) from None
    return items


def _condition(test: nodes.Comparison, key: str) -> Callable[[Scope], tuple[bool, str]]:
    """A function that gives whether the test holds, and the value that was compared."""
    plan = planned(test, Scope({}), lambda _: True, (key,))

    def decide(scope: Scope) -> tuple[bool, str]:
        value, expected = filled(plan.value, scope), filled(plan.expected, scope)
        return compare_at((key, "value"), value, plan.op, expected), value

    return decide


def reads_body(check: Node) -> bool:
    """Whether this check needs the answer's body to be kept."""
    if isinstance(check, nodes.Extract):
        return check.source not in ("status", "header", "cookie", "url")
    return isinstance(check, nodes.AssertBody | nodes.AssertJson)


def status_asserted(journey: nodes.Journey) -> set[str]:
    """The ids of the requests whose status a later step checks. Any other must answer 2xx.

    An assert_status covers every request that can be the last one sent before it.
    """
    asserted: set[str] = set()

    def follow(steps: Sequence[nodes.Node], latest: set[str]) -> set[str]:
        """Given the requests that can be the last sent before these steps, those after them."""
        for step in steps:
            if isinstance(step, nodes.AssertStatus):
                asserted.update(latest)
            elif step.gives_response:
                latest = {step.id}
            elif step_lists(step):
                after = set().union(*(follow(each, latest) for _, each in step_lists(step)))
                may_skip = isinstance(step, nodes.Group) and step.may_skip
                latest = after | latest if may_skip else after
        return latest

    for _, steps in step_lists(journey):
        follow(steps, set())
    return asserted
