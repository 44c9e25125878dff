"""The runs of a gate between two settings of one experiment, or between two URLs."""

import math
import re
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from signallab.commands.runs import ExperimentCheck, ExperimentRun
from signallab.commands.saved import Runnable
from signallab.documents.loads import Capacity
from signallab.documents.reading import Reader
from signallab.errors import LabError
from signallab.experiments.experiment import read_experiment
from signallab.experiments.validation import fitting_timeout
from signallab.gate.results import GateOptions, GateResult
from signallab.gate.rounds import Rounds, check_measured
from signallab.load.quick import load_document
from signallab.preparing.sources import checked
from signallab.results.runs import RunResult

#: A URL, or parameters: a mapping, or `NAME=VALUE` with commas between several.
Side = str | Mapping[str, Any]

#: Many short rounds tell more than a few long ones, since a machine's speed wanders.
_URL_SECONDS = 0.25
#: At full speed, more would only queue, and each run would have to wait for that queue.
_URL_CONCURRENCY = 4
#: An experiment's loads are shortened until about this many rounds fit.
_WANTED_ROUNDS = 120
_PAIR = re.compile(r"(?:^|,)\s*([A-Za-z_]\w*)=")


def url_sides(a: Side, b: Side, seconds: float | None, **load: Any) -> tuple[Runnable, Runnable]:
    """The same load on each URL: at `rate`, or else as fast as it answers."""
    if not (isinstance(a, str) and isinstance(b, str)) or _PAIR.match(a) or _PAIR.match(b):
        raise LabError("gate.sides")
    load |= {"seconds": seconds or _URL_SECONDS, "max": load.get("rate") is None}
    if load["max"] and load.get("concurrency") is None:
        load["concurrency"] = _URL_CONCURRENCY
    return Runnable(load_document(a, **load)), Runnable(load_document(b, **load))


def experiment_sides(
    found: Runnable, a: Side, b: Side, params: Mapping[str, Any], profile: str | None
) -> tuple[Runnable, Runnable]:
    """One experiment under each side's parameters. A bare URL is the parameter `base`."""

    def side(given: Side) -> Runnable:
        if isinstance(given, str):
            _, *parts = _PAIR.split(given if _PAIR.match(given) else f"base={given}")
            given = dict(zip(parts[::2], parts[1::2], strict=True))
        return Runnable(**found.settings({**params, **given}, profile))

    return side(a), side(b)


class Gate:
    """Ask the engine each of `checks`. Then run each of `runs`, and give its result to `take`."""

    def __init__(self, sides: tuple[Runnable, Runnable], options: GateOptions) -> None:
        self.rounds = Rounds(options)
        self._options = options
        self._sides = [checked(ExperimentRun, **each.settings({}, None)) for each in sides]
        self._seed = sides[0].seed or secrets.randbits(52)
        self._seconds = options.seconds or max(
            _URL_SECONDS, options.max_seconds / _WANTED_ROUNDS / 2
        )
        self._latest: RunResult | None = None
        self._name: str | None = None

    def checks(self) -> list[ExperimentCheck]:
        """Both sides are validated before anything is sent."""
        return [
            ExperimentCheck(each.document, each.overrides, each.profile) for each in self._sides
        ]

    def runs(self) -> Iterator[ExperimentRun]:
        """A round that only warms both sides up, and then those that count."""
        yield from self._warm_up()
        commands = [self._command(side) for side in (0, 1)]
        for side in self.rounds.turns():
            keeps = side == 1 and not self.rounds.count
            # Both runs of a round get one seed, so that their users make the same choices.
            seed = (self._seed + self.rounds.count) % 2**53
            yield replace(commands[side], seed=seed, keep_report=keeps)
            assert self._latest
            self._name = self._name or self._latest.name
            self.rounds.take(side, self._latest)

    def take(self, result: RunResult) -> None:
        """Take the result of the latest of `runs`."""
        self._latest = result

    def result(self) -> GateResult:
        """What the rounds so far say."""
        return replace(self.rounds.result(), name=self._name)

    def _warm_up(self) -> Iterator[ExperimentRun]:
        """Loads that are too short for a journey's pass would never reach its last steps."""
        while True:
            command = self._command(0)
            yield command
            assert self._latest
            journeys = [load.journeys for load in self._latest.loads.values() if load.journeys]
            if all(each.completed or each.failed or each.setups_failed for each in journeys):
                check_measured(0, self._latest)
                break
            self._seconds *= 2
            is_longer = self._command(0).document != command.document
            if (
                self._options.seconds
                or not is_longer
                or self._seconds * 4 > self._options.max_seconds
            ):
                raise LabError("gate.too_short")
        yield self._command(1)
        check_measured(1, self._latest)

    def _command(self, side: int) -> ExperimentRun:
        command = self._sides[side]
        experiment, _ = read_experiment(
            command.document, Reader(), command.profile, command.overrides
        )
        loads = {
            node.id: load for node in experiment.nodes if (load := getattr(node, "load", None))
        }
        if not loads:
            raise LabError("gate.no_load")

        def fitted(node: dict[str, Any]) -> dict[str, Any]:
            load = loads.get(str(node.get("id")).strip())
            if not load or isinstance(load.profile, Capacity):
                return node
            factor = self._seconds * 1000 / load.profile.length_ms
            factor = factor if self._options.seconds else min(1, factor)
            # Thresholds would end the run at the first load that breaks one.
            changes = {
                "profile": _scaled(msgspec.to_builtins(load.profile), factor),
                "thresholds": [],
            }
            return node | {
                "load": node["load"] | changes | {"warmup_ms": int(load.warmup_ms * factor)}
            }

        document = command.document | {"nodes": list(map(fitted, command.document["nodes"]))}
        timeout = fitting_timeout(document, command.profile, command.overrides)
        return replace(command, document=document, timeout=timeout, keep_report=False)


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
