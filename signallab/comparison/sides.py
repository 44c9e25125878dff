"""The runs that make up one side of a comparison."""

from dataclasses import dataclass

from signallab.errors import LabError
from signallab.results.loads import LoadResult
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


def names_in(side: str, field: str) -> list[str]:
    """Split at commas. A run named twice would make the spread between runs look too small."""
    names = [name for part in side.split(",") if (name := part.strip())]
    distinct = {name.removesuffix(".json") for name in names}
    if not 1 <= len(names) <= MAX_RUNS or len(distinct) < len(names):
        raise LabError("comparison.side_invalid", field=field, max=MAX_RUNS)
    return names
