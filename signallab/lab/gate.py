"""`Lab`'s gate."""

from collections.abc import Sequence
from typing import Any

from signallab.errors import LabError
from signallab.gate.options import GateOptions
from signallab.gate.sides import Gate, Side, experiment_sides, script_sides, url_sides
from signallab.lab.core import Document, LabCore, listed
from signallab.lab.loads import plain
from signallab.preparing.sources import Source, checked, script_in
from signallab.results.gates import GateResult


class GateMethods(LabCore):
    """Tells whether a candidate is worse than a baseline."""

    def gate(
        self,
        experiment: Source | None = None,
        *,
        a: Side,
        b: Side,
        params: Document | None = None,
        profile: str | None = None,
        tolerance: float = 5,
        max_seconds: float = 120,
        seconds: float | None = None,
        metrics: Sequence[str] = (),
        strict: bool = False,
        **load: Any,
    ) -> GateResult:
        """Run the sides in turns: an experiment with `a`'s and `b`'s parameters, or two URLs.

        For URLs and scripts, further keywords are those of `load`, such as `rate` and `headers`.
        With `strict`, an inconclusive gate has not `passed`.
        """
        options = checked(
            GateOptions,
            tolerance=tolerance,
            max_seconds=max_seconds,
            seconds=seconds,
            metrics=list(listed(metrics)),
            strict=strict,
        )
        if experiment is None:
            sides = url_sides(a, b, **plain(load))
        elif script := script_in(experiment):
            sides = script_sides(script, a, b, params or {}, **plain(load))
        elif load:
            raise LabError("gate.sides")
        else:
            sides = experiment_sides(self._find(experiment), a, b, params or {}, profile)
        gate = Gate(sides, options)
        for check in gate.checks():
            self._client.call(check)
        for command in gate.runs():
            gate.take(self._client.call(command))
        return self._client.call(gate.storing())
