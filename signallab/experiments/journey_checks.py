"""Checks a journey's steps in order, keeping track of what each step can count on."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from signallab.documents import field_rules
from signallab.documents.fields import Text, texts
from signallab.documents.load_shapes import Capacity
from signallab.documents.nodes import ANY_VARIABLE
from signallab.documents.tables.packing import lines_of
from signallab.documents.templated import View
from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.experiments.guarantees import RESPONSE, Fact, facts_from
from signallab.experiments.nodes.journeys import nested_steps, step_lists, variables_of
from signallab.experiments.parallel import parallel_problems, parts_of
from signallab.problems import Path, Problem, problem
from signallab.protocols.ws.nodes import WaitWs, WsClose, WsConnect, WsSend
from signallab.templating import structured


class _Known(NamedTuple):
    """What holds on every way to a step, and what holds on some."""

    always: frozenset[Fact]
    sometimes: frozenset[Fact]

    def adding(self, facts: list[Fact]) -> "_Known":
        return _Known(self.always.union(facts), self.sometimes.union(facts)) if facts else self

    def either(self, other: "_Known") -> "_Known":
        return _Known(self.always & other.always, self.sometimes | other.sometimes)


class JourneyChecks:
    """Collects a journey's `texts`, and the `problems` that do not depend on parameters.

    A user sees the run's variables, but not its response or its connections. `is_set_outside` says
    whether the run has set a variable. Paths of fields start at the journey.
    """

    def __init__(
        self, journey: nodes.Journey, is_set_outside: Callable[[str], bool | None]
    ) -> None:
        self.texts: list[tuple[Text, View]] = []
        self.problems = [*_table_problems(journey), *parallel_problems(journey)]
        self._is_set_outside = is_set_outside
        self._steps = {step.id: step for _, step in nested_steps(journey)}
        self._own = frozenset(variables_of(journey))
        overwritten = {name for step in self._steps.values() for name in step.sets(step.outputs[0])}
        self._columns = {
            name: table.columns for name, table in journey.data.items() if name not in overwritten
        }
        # A script's own setup and pass come before the document's teardown.
        names = [*journey.data, *[ANY_VARIABLE] * bool(journey.script)]
        tables = frozenset(("variable", name) for name in names)
        known = self._follow(journey.setup, ("setup",), _Known(tables, tables))
        # A pass cannot count on the setup's response: after the first pass, that is gone.
        known = known._replace(always=known.always - {RESPONSE})
        known = self._follow(journey.steps, ("steps",), known)
        # A step of the teardown is skipped if what it reads was never set.
        always = known.sometimes - {RESPONSE}
        self._follow(journey.teardown, ("teardown",), known._replace(always=always))

    def _follow(self, steps: Sequence[nodes.Node], way: Path, known: _Known) -> _Known:
        for position, step in enumerate(steps):
            if isinstance(step, nodes.Node):
                known = self._visit(step, (*way, position), known)
        return known

    def _follow_parts(self, steps: Sequence[nodes.Node], way: Path, before: _Known) -> _Known:
        """Follow a parallel group. No part sees what another sets, but the steps after it see
        all."""
        after = before
        for part in parts_of(steps):
            known = before._replace(always=before.always - {RESPONSE})
            for position in part:
                if isinstance(steps[position], nodes.Node):
                    known = self._visit(steps[position], (*way, position), known)
            after = _Known(after.always | known.always, after.sometimes | known.sometimes)
        return after

    def _visit(self, step: nodes.Node, path: Path, before: _Known) -> _Known:
        self.problems += self._step_problems(step, path, before)
        after = before.adding(facts_from(step, step.outputs[0]))
        is_parallel = isinstance(step, nodes.Group) and step.parallel > 1
        follow = self._follow_parts if is_parallel else self._follow
        ends = [follow(steps, (*path, *way), after) for way, steps in step_lists(step)]
        if ends:
            after = ends[0]
            for end in ends[1:]:
                after = after.either(end)
        for text in texts(step, path):
            is_read_after = isinstance(step, nodes.Group) and text.path[len(path)] == "until"
            self.texts.append((text, self._view(after if is_read_after else before)))
        return after.either(before) if isinstance(step, nodes.Group) and step.may_skip else after

    def _view(self, known: _Known) -> View:
        def is_set(name: str) -> bool | None:
            is_always = not known.always.isdisjoint(
                [("variable", name), ("variable", ANY_VARIABLE)]
            )
            if is_always or self._is_set_outside(name):
                return True
            return None if ("variable", name) in known.sometimes else self._is_set_outside(name)

        return View(is_set, self._own, self._columns)

    def _step_problems(self, step: nodes.Node, path: Path, known: _Known) -> Iterator[Problem]:
        for key in ("load", "repeat"):
            if getattr(step, key, None):
                yield problem(f"journey.step_{key}", field=(*path, key))
        match step:
            case nodes.ResponseReader() if RESPONSE not in known.always:
                yield problem("graph.needs_http", field=path)
            case WsSend() | WsClose() | WaitWs():
                name, field = step.connection, (*path, "connection")
                if not isinstance(self._steps.get(name), WsConnect):
                    yield problem("journey.connection_unknown", field=field, name=name)
                elif ("connection", name) not in known.sometimes:
                    yield problem("ws.connection_after", field=field, name=name)
            case nodes.Group(each=str(each)) if "{{" not in each and not _is_list(each):
                yield problem("journey.each_not_list", field=(*path, "each"))


def _is_list(text: str) -> bool:
    return isinstance(structured(text), list)


def _table_problems(journey: nodes.Journey) -> Iterator[Problem]:
    is_search = journey.load is not None and isinstance(journey.load.profile, Capacity)
    for name, table in journey.data.items():
        try:
            field_rules.name(name, None)
            if table.file and table.file.base64 is not None:
                lines_of(table.file.content, table.file.count, table.file.name)
        except LabError as error:
            yield error.problem.at(field=("data", name))
        if is_search and table.order == "unique":
            yield problem("table.unique_in_search", field=("data", name, "order"))
