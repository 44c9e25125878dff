"""Adapts an experiment to a gate's round: short loads, and short time-outs in case of a hang."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from signallab.commands.runs import ExperimentRun
from signallab.documents.load_shapes import Capacity, Replay
from signallab.documents.loads import Load
from signallab.documents.metrics import Better
from signallab.documents.nodes import Node
from signallab.documents.reading import Reader
from signallab.errors import LabError
from signallab.experiments.experiment import read_experiment
from signallab.experiments.measure_checks import better_by_name
from signallab.experiments.nodes.journeys import nested_steps
from signallab.experiments.validation import fitting_timeout
from signallab.load.verdict import expects_failures
from signallab.problems import Path
from signallab.results.runs import RunRecord

#: A request, or a run, may take this many times as long as the baseline's longest.
_PATIENCE = 3
#: However quick the baseline is, a request may take this long.
_LEAST_PATIENCE_MS = 1250


class Patience(NamedTuple):
    """How long the gate waits for a request, and for a whole run, before it counts as hung."""

    request_ms: int = 0
    run_s: float = 0

    def after(self, baseline: RunRecord, tolerance: float) -> "Patience":
        """The patience after this run of the baseline, with plenty of room for a slower
        candidate."""
        factor, loads = _PATIENCE * (1 + tolerance / 100), baseline.loads
        times = [each.max_ms for load in loads.values() for each in (load, *load.steps)]
        times += [
            step.ms
            for step in baseline.steps
            if step.node_id not in loads and baseline.nodes.get(step.node_id) != "delay"
        ]
        slowest_ms = max(filter(None, times), default=0)
        request_ms = max(self.request_ms, _LEAST_PATIENCE_MS, math.ceil(factor * slowest_ms))
        run_ms = factor * (baseline.ended_ms - baseline.started_ms) + request_ms
        return Patience(request_ms, max(self.run_s, math.ceil(run_ms / 1000)))


def fitted(
    command: ExperimentRun, seconds: float, patience: Patience | None, *, may_lengthen: bool
) -> ExperimentRun:
    """The run with loads of `seconds`, without thresholds that could end it, and with no report."""
    experiment, _ = read_experiment(command.document, Reader(), command.profile, command.overrides)
    loads: list[Load] = []
    document = command.document
    nodes = {node.id: node for node in experiment.nodes}
    for position, written in enumerate(command.document["nodes"]):
        node = nodes[str(written["id"]).strip()]
        if load := getattr(node, "load", None):
            loads.append(load)
            changes = _shortened(load, seconds, may_lengthen=may_lengthen)
            document = _changed(document, ("nodes", position, "load"), changes)
        for path, timeout_ms in _timeouts(node):
            if patience and timeout_ms > patience.request_ms:
                changes = {"timeout_ms": patience.request_ms}
                document = _changed(document, ("nodes", position, *path), changes)
    if not loads:
        raise LabError("gate.no_load")
    timeout = fitting_timeout(document, command.profile, command.overrides)
    # A search for capacity takes longer the better its target is.
    if patience and not any(isinstance(load.profile, Capacity) for load in loads):
        timeout = min(timeout, max(patience.run_s, math.ceil(_PATIENCE * seconds)))
    return replace(command, document=document, timeout=timeout, keep_report=False)


def directions(command: ExperimentRun) -> dict[str, Callable[[str], Better | None]]:
    """For each load, which way its users' metrics improve.

    Thresholds may imply that, and the rounds run without them, so it is read from the original.
    """
    experiment, _ = read_experiment(command.document, Reader(), command.profile, command.overrides)
    loads = ((node, getattr(node, "load", None)) for node in experiment.nodes)
    return {node.id: better_by_name(node, load) for node, load in loads if load}


def _shortened(load: Load, seconds: float, *, may_lengthen: bool) -> dict[str, Any]:
    if isinstance(load.profile, Capacity):
        return {}
    factor = seconds * 1000 / load.profile.length_ms
    profile = load.profile
    if isinstance(profile, Replay):  # It keeps its speed, and ends early.
        profile, may_lengthen = replace(profile, duration_ms=profile.length_ms), False
    factor = factor if may_lengthen else min(1, factor)
    return {
        "profile": _scaled(msgspec.to_builtins(profile), factor),
        "warmup_ms": int(load.warmup_ms * factor),
        "sweep": None,  # A sweep's result is that of one level, which would differ between rounds.
        # Keep only thresholds that allow failures. Any other could end the run early.
        "thresholds": msgspec.to_builtins(list(filter(expects_failures, load.thresholds))),
    }


def _scaled(profile: dict[str, Any], factor: float) -> dict[str, Any]:
    """A load's profile with all its times multiplied, so that it keeps its form."""
    scaled = {key: value for key, value in profile.items() if value is not None}
    for key, value in scaled.items():
        if key == "stages":
            scaled[key] = [
                each | {"duration_ms": math.ceil(each["duration_ms"] * factor)} for each in value
            ]
        elif key in ("duration_ms", "every_ms"):
            scaled[key] = max(100, math.ceil(value * factor))
        elif key in ("at_ms", "spike_ms"):
            scaled[key] = max(1, int(value * factor))
    return scaled


def _timeouts(node: Node) -> Iterator[tuple[Path, int]]:
    """Each time-out of a node and of its steps, with the path to the part that holds it."""
    for path, step in (((), node), *nested_steps(node)):
        for inner in ((), ("request",), ("reply",)):
            part = getattr(step, inner[0], None) if inner else step
            if timeout_ms := getattr(part, "timeout_ms", None):
                yield (*path, *inner), timeout_ms


def _changed(value: Any, path: Path, changes: dict[str, Any]) -> Any:
    """A copy with `changes` made at `path`. It shares all other parts, which may be large."""
    if not path:
        return value | changes
    copy = dict(value) if isinstance(value, dict) else list(value)
    key: Any = path[0]
    copy[key] = _changed(value[key], path[1:], changes)
    return copy
