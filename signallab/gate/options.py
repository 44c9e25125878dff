"""What the gate is asked."""

from collections.abc import Iterator
from typing import Annotated, get_args

from msgspec import field

from signallab.documents.fields import Part, about
from signallab.documents.metrics import OWN_METRICS
from signallab.documents.thresholds import Metric, is_metric, tidy_metric
from signallab.problems import Problem, problem
from signallab.results.measures import path_to
from signallab.text import cut, nearest

DEFAULT_METRICS = ("rps", "p50_ms", "p95_ms", "error_rate", "cpu_us_per_request")
USUAL_METRICS = (*DEFAULT_METRICS, "p90_ms", "p99_ms", "mean_ms")
_CHOICES = (
    *USUAL_METRICS,
    *(each for each in get_args(Metric) if path_to(each)[0] in ("stream", "goodput")),
)
MAX_ROUNDS = 2000


class GateOptions(Part, kw_only=True):
    """`tolerance` is in %, and `seconds` is the length of each load."""

    tolerance: Annotated[float, about(ge=0, le=1000)] = 5
    max_seconds: Annotated[float, about(ge=1, le=86_400)] = 120
    max_rounds: Annotated[int, about(ge=3, le=MAX_ROUNDS)] = MAX_ROUNDS
    seconds: Annotated[float, about(ge=0.1, le=3600)] | None = None
    metrics: list[Annotated[str, about(accept=tidy_metric)]] = []
    #: Whether an inconclusive gate fails.
    is_strict: bool = field(name="strict", default=False)

    def faults(self) -> Iterator[Problem]:
        for metric in self.metrics:
            if metric not in _CHOICES and not ("." in metric and is_metric(metric)):
                choices, near = (*_CHOICES, OWN_METRICS), nearest(metric, _CHOICES)
                yield problem(
                    "node.choice", field="metrics", value=cut(metric, 60), choices=choices, **near
                )
