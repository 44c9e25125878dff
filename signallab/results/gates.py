"""What a gate says. Side a is the baseline, and side b the candidate."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from signallab.documents.metrics import Better
from signallab.problems import Problem

GateVerdict = Literal["regression", "not_worse", "inconclusive"]

#: The share of rounds in which a side's run failed. It is judged whichever metrics are asked for.
FAILED_ROUNDS = "failed_rounds"
#: Metrics that are in % themselves, so that their changes are in percentage points.
SHARES = ("error_rate", "goodput_share", FAILED_ROUNDS)


class Finding(Struct, kw_only=True):
    """One metric of one load, or of one step of the journey that `journey` names."""

    node: str
    journey: str | UnsetType = UNSET
    metric: str
    #: Each side's value in a typical round.
    a: float
    b: float
    #: From `a` to `b`, in %; for a share in percentage points, and for a user's metric in its unit.
    change: float
    #: A 95 % confidence interval that is valid whenever the gate stops. None while rounds are few.
    interval: tuple[float, float] | None = None
    verdict: GateVerdict
    #: Only for a user's metric: which way it improves.
    better: Better | UnsetType = UNSET


class GateResult(Struct, kw_only=True):
    """A regression in any finding fails the gate, and `not_worse` takes all of them."""

    verdict: GateVerdict
    tolerance: float
    rounds: int
    seconds: float
    findings: list[Finding]
    warnings: list[Problem]
    strict: bool = False
    #: The name under which it is stored, among the runs.
    name: str | None = None

    def fails_by(self, verdict: GateVerdict) -> bool:
        """Whether this verdict fails the gate. `inconclusive` does so only in a strict gate."""
        return verdict == "regression" or (self.strict and verdict == "inconclusive")

    @property
    def passed(self) -> bool:
        """Whether the candidate may go through."""
        return not self.fails_by(self.verdict)

    @property
    def outcome(self) -> Literal["passed", "failed"]:
        """`passed` in the words that runs use."""
        return "passed" if self.passed else "failed"
