"""What a load will measure, and whether its thresholds and its goal ask for anything else."""

from collections.abc import Callable, Iterator

from signallab.documents.loads import Load
from signallab.documents.metrics import MAX_NAMES, Better, statistic_in
from signallab.experiments import nodes
from signallab.experiments.nodes.journeys import nested_steps
from signallab.problems import Problem, problem
from signallab.text import nearest


def metric_steps(node: nodes.Node) -> list[nodes.Metric]:
    """The `metric` steps of a journey."""
    return [step for _, step in nested_steps(node) if isinstance(step, nodes.Metric)]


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
