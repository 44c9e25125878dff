"""The runs of a gate between two settings of one experiment, or between two URLs."""

import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from signallab.commands.comparisons import GateStore
from signallab.commands.runs import ExperimentCheck, ExperimentRun
from signallab.commands.saved import Runnable
from signallab.documents.metrics import Better
from signallab.errors import LabError
from signallab.gate.failures import (
    check_baseline,
    check_measured,
    has_only_unfinished_passes,
    has_room,
)
from signallab.gate.fitting import Patience, directions, fitted
from signallab.gate.options import GateOptions
from signallab.gate.rounds import Rounds
from signallab.load.quick import load_document
from signallab.preparing.sources import checked
from signallab.problems import problem
from signallab.results.gates import GateResult
from signallab.results.runs import RunResult

#: A URL, or parameters: a mapping, or `NAME=VALUE` with commas between several.
Side = str | Mapping[str, Any]

#: Many short rounds tell more than a few long ones, since a machine's speed wanders.
_URL_SECONDS = 0.25
#: At full speed, more slots would only queue, and each run would have to wait for that queue.
_URL_CONCURRENCY = 4
#: An experiment's loads are shortened until about this many rounds fit.
_WANTED_ROUNDS = 120
_PAIR = re.compile(r"(?:^|,)\s*([A-Za-z_]\w*)=")


class Sides(NamedTuple):
    """The baseline and the candidate at their full length, as they can be saved and repeated."""

    a: Runnable
    b: Runnable
    #: The length of a load in a round. If None, it follows from the gate's `max_seconds`.
    round_seconds: float | None = None


def url_sides(a: Side, b: Side, **load: Any) -> Sides:
    """The same load on each URL: at `rate`, or else as fast as it answers."""
    if not (isinstance(a, str) and isinstance(b, str)) or _PAIR.match(a) or _PAIR.match(b):
        raise LabError("gate.sides")
    return Sides(_loading(a, load), _loading(b, load), _URL_SECONDS)


def script_sides(script: str, a: Side, b: Side, params: Mapping[str, Any], **load: Any) -> Sides:
    """The same load from a script, under each side's parameters."""
    return experiment_sides(_loading(script, load), a, b, params, None)


def _loading(target: str, load: dict[str, Any]) -> Runnable:
    if all(load.get(pace) in (None, []) for pace in ("rate", "users", "stages")):
        load = load | {"max": True, "concurrency": load.get("concurrency") or _URL_CONCURRENCY}
    return Runnable(load_document(target, **load))


def experiment_sides(
    found: Runnable, a: Side, b: Side, params: Mapping[str, Any], profile: str | None
) -> Sides:
    """One experiment under each side's parameters. A bare URL is the parameter `base`."""

    def side(given: Side) -> Runnable:
        if isinstance(given, str):
            _, *parts = _PAIR.split(given if _PAIR.match(given) else f"base={given}")
            given = dict(zip(parts[::2], parts[1::2], strict=True))
        return Runnable(**found.settings({**params, **given}, profile))

    return Sides(side(a), side(b))


class Gate:
    """Ask the engine each of `checks`. Then run each of `runs`, and give its result to `take`.

    Last, send `storing`, whose reply is the result with its name.
    """

    def __init__(self, sides: Sides, options: GateOptions) -> None:
        self.rounds = Rounds(options)
        self._options = options
        self._sides = [checked(ExperimentRun, **each.settings({}, None)) for each in sides[:2]]
        self._seed = sides.a.seed or secrets.randbits(52)
        fitting_s = max(_URL_SECONDS, options.max_seconds / _WANTED_ROUNDS / 2)
        self._seconds = options.seconds or sides.round_seconds or fitting_s
        self._patience: Patience | None = None
        self._latest: RunResult | None = None
        #: The time-out that the gate set, if a request of the candidate ran into it.
        self._given_up_ms = 0

    def checks(self) -> list[ExperimentCheck]:
        """Both sides are validated before anything is sent."""
        return [
            ExperimentCheck(each.document, each.overrides, each.profile) for each in self._sides
        ]

    def runs(self) -> Iterator[ExperimentRun]:
        """A round that warms both sides up, and then those that count."""
        yield from self._warm_up()
        patience = Patience()  # Start afresh: the warm-up's time-outs come from a cold baseline.
        commands: list[ExperimentRun] = []
        for side in self.rounds.turns():
            # Both runs of a round get the same time-outs, so that neither is favoured.
            if side == self.rounds.count % 2 and patience != self._patience:
                self._patience = patience if commands else self._patience
                commands = [self._command(0), self._command(1)]
            # They also get one seed, so that their users make the same choices.
            yield replace(commands[side], seed=(self._seed + self.rounds.seed_offset) % 2**53)
            assert self._latest and self._patience
            self.rounds.take(side, self._latest)
            if side == 0:
                patience = patience.after(self._latest, self._options.tolerance)
            elif any("timeout" in load.statuses for load in self._latest.loads.values()):
                self._given_up_ms = self._patience.request_ms

    def take(self, result: RunResult) -> None:
        """Take the result of the latest of `runs`."""
        self._latest = result
        for node, load in result.loads.items():
            for name, metric in load.metrics.items():
                metric.better = self._directions[node](name)

    def result(self) -> GateResult:
        """What the rounds so far say."""
        result = self.rounds.result()
        if self._given_up_ms:
            result.warnings.append(problem("gate.timed_out", ms=self._given_up_ms))
        return result

    def storing(self) -> GateStore:
        """The command that stores the result among the runs."""
        a, b = self._sides
        # Two URLs are two documents, each named after its URL. Otherwise parameters differ.
        is_one = a.document == b.document
        told = {} if is_one else {"a": a.document["name"], "b": b.document["name"]}
        for letter, side, other in (("a", a, b), ("b", b, a)):
            for name, value in side.overrides.items():
                told[name if other.overrides.get(name) == value else f"{letter}.{name}"] = value
        return GateStore(self.result(), told, b.document, b.overrides, b.profile)

    @cached_property
    def _directions(self) -> dict[str, Callable[[str], Better | None]]:
        return directions(self._sides[1])

    def _warm_up(self) -> Iterator[ExperimentRun]:
        """Run both sides once, and again with longer loads until a journey's pass fits into one."""
        tolerance = self._options.tolerance
        while True:
            self._patience = None
            yield replace(self._command(0), seed=self._seed)
            a = self._latest
            assert a
            check_measured(0, a)
            if not any(map(has_only_unfinished_passes, a.loads.values())):
                nodes = self._sides[0].document["nodes"]
                check_baseline(a, sum(bool(node.get("load")) for node in nodes))
                self._patience = Patience().after(a, tolerance)
                yield replace(self._command(1), seed=self._seed)
                b = self._latest
                assert b
                check_measured(1, b)
                if all(
                    has_room(a.loads.get(node, load), tolerance)
                    for node, load in b.loads.items()
                    if has_only_unfinished_passes(load)
                ):
                    self.rounds.warm_up(a, b)
                    return
            self._lengthen()

    def _lengthen(self) -> None:
        shorter = self._command(0).document
        self._seconds *= 2
        is_longer = self._command(0).document != shorter
        if self._options.seconds or not is_longer or self._seconds * 4 > self._options.max_seconds:
            raise LabError("gate.too_short")

    def _command(self, side: int) -> ExperimentRun:
        is_asked = bool(self._options.seconds)
        return fitted(self._sides[side], self._seconds, self._patience, may_lengthen=is_asked)
