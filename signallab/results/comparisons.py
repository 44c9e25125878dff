"""What a comparison says. Side a is before, and side b after."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from signallab.documents.metrics import Better
from signallab.problems import Problem
from signallab.results.loads import ThresholdResult
from signallab.results.runs import RunSummary

Verdict = Literal["regression", "improvement", "unchanged", "inconclusive"]


class MetricChange(Struct, kw_only=True):
    """How one metric differs between the two sides, and the verdict on that difference."""

    metric: str
    #: The mean of the side's runs.
    a: float | None
    b: float | None
    change: float | None = None
    percent: float | None = None
    #: Whether it moved the wrong way by 5 % or more, or rose from 0. No statistics are involved.
    worse: bool = False
    #: The 95 % confidence interval of the change, in percent.
    interval: tuple[float, float] | None = None
    verdict: Verdict = "inconclusive"
    #: Only for a user's metric: which way it improves. If None, it does not affect the verdict.
    better: Better | UnsetType | None = UNSET


class StepComparison(Struct, kw_only=True):
    """One load, or one step of the journey that `journey` names."""

    node: str
    journey: str | UnsetType = UNSET
    missing_in: Literal["a", "b"] | UnsetType = UNSET
    metrics: list[MetricChange] = []
    #: The requests that side a and side b sent, over all their runs.
    sent: tuple[int, int]
    #: The thresholds of the run in which the most of them broke, for each side.
    thresholds_a: list[ThresholdResult]
    thresholds_b: list[ThresholdResult]


class Comparison(Struct, kw_only=True):
    """The verdict on two sets of runs, with the changes in each load that it rests on."""

    verdict: Verdict
    #: The metrics, by node, that a regression or an improvement rests on.
    decided_by: dict[str, list[str]]
    warnings: list[Problem]
    #: The first run of each side.
    a: RunSummary
    b: RunSummary
    runs_a: list[str]
    runs_b: list[str]
    steps: list[StepComparison]

    @property
    def has_common_load(self) -> bool:
        """Whether anything could be compared at all."""
        return any(step.metrics for step in self.steps)
