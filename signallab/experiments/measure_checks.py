"""What a load will measure, and whether its thresholds and its goal ask for anything else."""

from collections.abc import Callable, Iterator

from signallab.documents.loads import Goal, Load
from signallab.documents.metrics import MAX_NAMES, Better, statistic_in
from signallab.experiments import nodes
from signallab.experiments.nodes.journeys import has_own_id, nested_steps, with_steps
from signallab.problems import Problem, problem
from signallab.protocols.http.request import MODEL_STREAMS
from signallab.results.measures import path_to
from signallab.text import nearest


def metric_steps(node: nodes.Node) -> list[nodes.Metric]:
    """The `metric` steps of a journey."""
    return [step for _, step in nested_steps(node) if isinstance(step, nodes.Metric)]


def timed_groups(node: nodes.Node) -> list[nodes.Group]:
    """The groups of a journey that were given an id."""
    groups = (step for _, step in nested_steps(node) if isinstance(step, nodes.Group))
    return [group for group in groups if has_own_id(group, node)]


def can_meet(step: nodes.Node, goal: Goal) -> bool:
    """Whether the step's requests can have all the times that the goal names."""
    if goal.per_token_ms:
        return _has_tokens(step)
    return not goal.first_event_ms or _may_stream(step)


def better_by_name(node: nodes.Node, load: Load) -> Callable[[str], Better | None]:
    """Which way a metric improves: as its step says, else as its thresholds or its unit imply."""
    stated = {step.name: step.better for step in metric_steps(node) if step.better}

    def better(name: str) -> Better | None:
        implied: set[Better] = {
            "lower" if threshold.op in ("lt", "le") else "higher"
            for threshold in load.thresholds
            if (named := statistic_in(threshold.metric)) and named[0] == name
            if named[1] != "count"
        }
        if name in stated or len(implied) == 1:
            return stated.get(name) or implied.pop()
        return "lower" if name.endswith("_ms") else None

    return better


def measure_problems(node: nodes.Node, load: Load) -> Iterator[Problem]:
    """Report whatever the load is asked to measure, but cannot."""
    yield from metric_problems(node, load)
    of_passes = with_steps(node.steps if isinstance(node, nodes.Journey) else [node])
    if load.goal and not any(can_meet(step, load.goal) for step in of_passes):
        name = "per_token_ms" if load.goal.per_token_ms else "first_event_ms"
        yield problem("goal.unmeasured", field=("load", "goal", name), name=name)
    for position, threshold in enumerate(load.thresholds):
        is_of_tokens = threshold and path_to(threshold.metric)[:2] == ("stream", "tokens")
        if is_of_tokens and not any(map(_has_tokens, with_steps([node]))):
            field = ("load", "thresholds", position, "metric")
            yield problem("goal.unmeasured", field=field, name=threshold.metric)
    for path, group in nested_steps(node):
        if isinstance(group, nodes.Group) and not group.with_delays and _delays_overlap(group):
            yield problem("journey.delays_overlap", field=(*path, "with_delays"))


def _may_stream(step: nodes.Node) -> bool:
    """Whether the step may get a stream. For a gRPC method, only the server knows."""
    return step.type == "grpc" or bool(_stream_of(step))


def _has_tokens(step: nodes.Node) -> bool:
    return _stream_of(step) in MODEL_STREAMS


def _stream_of(step: nodes.Node) -> str | None:
    return getattr(getattr(step, "request", None), "stream", None)


def _delays_overlap(group: nodes.Group) -> bool:
    """Whether a delay in the group runs beside other steps, so that it cannot be subtracted."""
    return any(
        isinstance(step, nodes.Delay)
        for inner in with_steps([group])
        if isinstance(inner, nodes.Group) and inner.parallel > 1
        for _, step in nested_steps(inner)
    )


def metric_problems(node: nodes.Node, load: Load) -> Iterator[Problem]:
    """Too many names, or a threshold on a name that no step records."""
    names = list(dict.fromkeys(step.name for step in metric_steps(node)))
    if len(names) > MAX_NAMES:
        yield problem("metric.too_many", field="steps", name=names[MAX_NAMES], max=MAX_NAMES)
    for position, threshold in enumerate(load.thresholds):
        named = statistic_in(threshold.metric) if threshold else None
        if named and named[0] not in names:
            field = ("load", "thresholds", position, "metric")
            yield problem("metric.unknown", field=field, name=named[0], **nearest(named[0], names))
