"""The runs that make up one side of a comparison."""

from dataclasses import dataclass

from msgspec import UNSET

from signallab.errors import LabError
from signallab.results.loads import LoadResult, Series
from signallab.results.runs import RunRecord, RunSummary

MAX_RUNS = 200


@dataclass(frozen=True)
class Measured:
    """As much of a report as comparing needs, so that a side need not hold its step events."""

    summary: RunSummary
    loads: dict[str, LoadResult]

    @classmethod
    def of(cls, name: str, run: RunRecord) -> "Measured":
        return cls(RunSummary.of(name, run), run.loads)


def value_of(load: LoadResult, metric: str) -> float | None:
    """One of a load's numbers, or None if it was not measured."""
    value: float | None = getattr(load, metric)
    return None if value is UNSET else value  # type: ignore[comparison-overlap]


def steps_of(load: LoadResult) -> dict[str, LoadResult]:
    """Each step of a journey that sent something, as if it had been a load of its own."""
    offered = (load.offered_rps or load.rps) / max(1, load.sent)
    return {
        step.step: LoadResult(
            **{key: getattr(step, key) for key in Series.__struct_fields__},
            offered_rps=offered * step.sent,
            duration_ms=load.duration_ms,
            profile=load.profile,
        )
        for step in load.steps
        if step.sent
    }


def names_in(side: str, field: str) -> list[str]:
    """Split at commas. A run named twice would make the spread between runs look too small."""
    names = [name for part in side.split(",") if (name := part.strip())]
    distinct = {name.removesuffix(".json") for name in names}
    if not 1 <= len(names) <= MAX_RUNS or len(distinct) < len(names):
        raise LabError("comparison.side_invalid", field=field, max=MAX_RUNS)
    return names
