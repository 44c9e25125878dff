"""Validation: every problem of a document at once, and nothing sent."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from signallab.documents.fields import Text, texts
from signallab.documents.nodes import ANY_VARIABLE
from signallab.documents.reading import MAX_PROBLEMS, Reader
from signallab.documents.templated import Secrets, TextChecker, View
from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.experiments.code import code_problems, refuse_code, script_as_steps
from signallab.experiments.credentials import secrets_in_values
from signallab.experiments.emulators import Emulator
from signallab.experiments.experiment import (
    DEFAULT_TIMEOUT,
    MAX_TIMEOUT,
    Experiment,
    read_experiment,
)
from signallab.experiments.graph import Graph
from signallab.experiments.guarantees import RESPONSE, Guarantees
from signallab.experiments.journey_checks import JourneyChecks
from signallab.experiments.load_checks import load_problems
from signallab.experiments.nodes.journeys import step_lists, with_steps
from signallab.experiments.nodes.services import ImpairmentCut
from signallab.experiments.ports import port_problems
from signallab.problems import Path, Problem, problem
from signallab.protocols.ws.nodes import WaitWs, WsClose, WsConnect, WsSend
from signallab.text import nearest

MAX_REPEAT_MS = 300_000


@dataclass
class Plan:
    """A valid document with everything that a run of it needs."""

    experiment: Experiment
    profile: str | None
    params: dict[str, str]
    secrets: dict[str, str]
    warnings: list[Problem]
    #: The first problem of each other profile that has one.
    profile_issues: list[tuple[str, Problem]]


def validate(
    document: Any,
    *,
    overrides: dict[str, str] | None = None,
    profile: str | None = None,
    timeout: float | None = None,
    secret: Callable[[str], str | None] = lambda _: None,
    secret_names: Callable[[], Iterable[str]] = tuple,
    all_profiles: bool = True,
    once: bool = False,
    trace: bool = False,
    allow_code: bool = False,
) -> Plan:
    """Return the plan, or raise a LabError with every problem. `profile` "" means the defaults.

    `once` takes the load off every journey, and `trace` off every node.
    `secret_names` serves to suggest a misspelt one.
    Every run needs a plan, so this is the one place where code is refused. None of it is run.
    """
    reader = Reader()
    experiment, complete = read_experiment(document, reader, profile, overrides)
    if not allow_code:
        refuse_code(experiment)
    for node in experiment.nodes:
        is_unloaded = trace or (once and isinstance(node, nodes.Journey))
        if is_unloaded and isinstance(node, nodes.Journey | nodes.Send):
            node.load = None
    graph = Graph(experiment)
    store = Secrets(cache(secret), cache(lambda: list(secret_names())))
    checks, named = _Checks(experiment, graph, store), _NamedSecrets(store)
    chosen = (experiment.profile if profile is None else profile) or None
    found = [*_head_problems(experiment), *(graph.problems if complete else ())]
    try:
        params = experiment.values(chosen, overrides or {})
    except LabError as error:
        found += error.problems
        params = experiment.values(None, {})
    params = named.in_params(params, overrides or {})
    named.fill_rows(experiment)
    found += (each for node in experiment.nodes for each in code_problems(node, named.read))
    text_problems, secrets = checks.with_params(params)
    found += named.problems or text_problems
    secrets |= named.values
    for node in experiment.nodes:
        found += (each.at(node.id) for each in checks.of_node(node, timeout, complete=complete))
    problems = reader.problems + _not_following_from(reader.problems, found)
    if problems:
        raise LabError(problems[:MAX_PROBLEMS])
    issues = []
    for other in ("", *(each.name for each in experiment.profiles)) if all_profiles else ():
        others = _NamedSecrets(store)
        values = others.in_params(experiment.values(other, overrides or {}), overrides or {})
        if values == params:
            continue
        again = Reader()
        if reader.has_used_params:
            read_experiment(document, again, other, overrides)
        wrong = again.problems or others.problems or checks.with_params(values)[0]
        issues += [(other, each) for each in wrong[:1]]
    warnings = reader.warnings + [
        warning.at(node.id)
        for node in experiment.nodes
        if isinstance(node, nodes.Impairment | nodes.ImpairmentChange)
        for warning in node.profile.warnings(_relay_of(node, graph).protocol)
    ]
    for node in experiment.nodes:
        if isinstance(node, nodes.Journey):
            script_as_steps(node)
    return Plan(experiment, chosen, params, secrets, warnings, issues)


def check_emulator(emulator: Emulator, params: Mapping[str, str]) -> None:
    """Raise every problem in the templates of an emulator that is started outside a run."""
    checker = TextChecker(params)
    problems = [each for text in texts(emulator) for each in checker.problems(text)]
    if problems:
        raise LabError(problems[:MAX_PROBLEMS])


def fitting_timeout(
    document: Any, profile: str | None = None, overrides: dict[str, str] | None = None
) -> float:
    """A time-out in seconds with room for everything that the document plans."""
    experiment, _ = read_experiment(document, Reader(), profile, overrides)
    passes = max((node.max for node in experiment.nodes if isinstance(node, nodes.Loop)), default=1)
    planned_ms = sum(map(_planned_ms, experiment.nodes)) * max(passes, 1)
    return min(MAX_TIMEOUT, DEFAULT_TIMEOUT + math.ceil(planned_ms / 1000))


def _relay_of(node: nodes.Impairment | nodes.ImpairmentChange, graph: Graph) -> nodes.Impairment:
    relay = node if isinstance(node, nodes.Impairment) else graph.nodes[node.relay]
    assert isinstance(relay, nodes.Impairment)
    return relay


def _planned_ms(node: nodes.Node) -> int:
    match node:
        case nodes.Delay():
            return node.ms + node.jitter_ms
        case nodes.Wait():
            return node.timeout_ms
        case nodes.Send(load=load) | nodes.Journey(load=load) if load and load.profile:
            return load.longest_ms
        case nodes.Send(repeat=repeat) if repeat:
            return repeat.planned_ms
    planned = [sum(map(_planned_ms, steps)) for _, steps in step_lists(node)]
    if isinstance(node, nodes.Group):
        return sum(planned) * (node.times or node.max or 1)
    return max(planned, default=0) if isinstance(node, nodes.Choose) else sum(planned)


def _head_problems(experiment: Experiment) -> Iterator[Problem]:
    """The problems of a document's name, parameters and profiles."""
    if not experiment.name.strip():
        yield problem("doc.name_required", field="name")
    params = Counter(param.name for param in experiment.params)
    checker = TextChecker({})
    for position, param in enumerate(experiment.params):
        for text in texts(param):
            yield from checker.problems(text._replace(path=("params", position, *text.path)))
    yield from (
        problem("param.duplicate", field="params", name=name) for name, n in params.items() if n > 1
    )
    profiles = Counter(each.name for each in experiment.profiles)
    yield from (
        problem("profile.duplicate", field="profiles", name=name)
        for name, n in profiles.items()
        if n > 1
    )
    for position, each in enumerate(experiment.profiles):
        for name in each.values:
            if name not in params:
                path = ("profiles", position, "values")
                yield problem("param.unknown", field=path, name=name, **nearest(name, params))


def _not_following_from(unread: list[Problem], found: list[Problem]) -> list[Problem]:
    """Leave out what is only a consequence of a field that could not be read."""
    blank = {(each.node, str(each.field or "")) for each in unread}

    def follows(each: Problem) -> bool:
        path = str(each.field or "")
        cuts = [at for at, char in enumerate(path) if char in ".["] + [len(path)]
        return bool(path) and any((each.node, path[:at]) in blank for at in cuts)

    return [each for each in found if not follows(each)]


class _NamedSecrets:
    """Fills in the secrets that a document's parameters, inline rows and code name."""

    def __init__(self, store: Secrets) -> None:
        self.values: dict[str, str] = {}
        self.problems: list[Problem] = []
        self._store = store

    def in_params(self, params: dict[str, str], overrides: Mapping[str, str]) -> dict[str, str]:
        """Fill in secrets, except in overrides: whoever gives those must not be able to read
        one."""
        return {
            name: value if name in overrides else self._filled(value, None, ("params", name))
            for name, value in params.items()
        }

    def fill_rows(self, experiment: Experiment) -> None:
        for node in experiment.nodes:
            for name, table in node.data.items() if isinstance(node, nodes.Journey) else ():
                table.rows = self._filled(table.rows, node.id, ("data", name))

    def read(self, name: str, node: str | None, field: Path) -> str:
        if name not in self.values:
            self.values[name] = self._store.get(name) or ""
            if not self.values[name] and len(self.problems) < MAX_PROBLEMS:
                self.problems.append(problem("secret.missing", name=name).at(node, field))
        return self.values[name]

    def _filled(self, value: Any, node: str | None, field: Path) -> Any:
        return secrets_in_values(value, lambda name: self.read(name, node, field))


class _Checks:
    """The checks that need the whole graph: texts, ports, and references between nodes."""

    def __init__(self, experiment: Experiment, graph: Graph, secrets: Secrets) -> None:
        self._graph = graph
        self._guarantees = Guarantees(graph)
        self._secrets = secrets
        self._journeys: dict[str, JourneyChecks] = {}
        #: The texts that are still to be checked, with the id of the node that holds each.
        self._texts: list[tuple[str, Text, View]] = []
        for node in experiment.nodes:
            view = View(partial(self._is_set, node))
            self._texts += [(node.id, text, view) for text in texts(node)]
            if isinstance(node, nodes.Journey):
                inside = self._journeys[node.id] = JourneyChecks(node, view.is_set)
                self._texts += [(node.id, *each) for each in inside.texts]

    def with_params(self, params: dict[str, str]) -> tuple[list[Problem], dict[str, str]]:
        """The problems that depend on parameter values, and the secrets that are read.

        After the first call, only the texts that the parameters decide are checked again.
        """
        checker = TextChecker(params, self._secrets, self._guarantees.variables)
        problems: list[Problem] = []
        for node_id, text, view in self._texts:
            problems += (each.at(node_id) for each in checker.problems(text, view))
        self._texts = [each for each in self._texts if each[1].value in checker.decided_by_params]
        problems += port_problems(with_steps(self._graph.nodes.values()), checker.final)
        return problems, checker.secrets

    def of_node(
        self, node: nodes.Node, timeout: float | None, *, complete: bool
    ) -> Iterator[Problem]:
        if isinstance(node, nodes.Send) and node.repeat and node.repeat.planned_ms > MAX_REPEAT_MS:
            yield problem("node.repeat_too_long", field="repeat", max=MAX_REPEAT_MS // 1000)
        if isinstance(node, nodes.Send | nodes.Journey) and node.load:
            yield from load_problems(node, node.load, timeout)
        if isinstance(node, nodes.Journey):
            yield from self._journeys[node.id].problems
        elif node.on_failure:
            yield problem("journey.on_failure_outside", field="on_failure")
        if complete:
            yield from self._references(node)

    def _references(self, node: nodes.Node) -> Iterator[Problem]:
        named = self._graph.nodes.get
        match node:
            case nodes.ResponseReader() if not self._guarantees.always(node, RESPONSE):
                yield problem("graph.needs_http")
            case nodes.EmulatorState() if not isinstance(named(node.emulator), nodes.EmulatorNode):
                yield problem("emulator.node_unknown", field="emulator", name=node.emulator)
            case ImpairmentCut() if getattr(named(node.relay), "protocol", None) == "udp":
                yield problem("impair.cut_udp", field="relay")
            case nodes.ImpairmentChange() | ImpairmentCut() if not isinstance(
                named(node.relay), nodes.Impairment
            ):
                yield problem("impair.relay_unknown", field="relay", name=node.relay)
            case WsSend() | WsClose() | WaitWs():
                if not isinstance(named(node.connection), WsConnect):
                    yield problem("ws.connection_unknown", field="connection", name=node.connection)
                elif not self._guarantees.sometimes(node, ("connection", node.connection)):
                    yield problem("ws.connection_after", field="connection", name=node.connection)

    def _is_set(self, node: nodes.Node, name: str) -> bool | None:
        if any(self._guarantees.always(node, ("variable", each)) for each in (name, ANY_VARIABLE)):
            return True
        return None if self._guarantees.sometimes(node, ("variable", name)) else False
