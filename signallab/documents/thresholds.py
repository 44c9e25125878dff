"""A load's thresholds, and the metrics that they can judge."""

import re
import sys
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from signallab.documents.fields import Part, about
from signallab.documents.metrics import OWN_METRICS, statistic_in
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.text import cut, nearest

Metric = Literal[
    "p50_ms",
    "p90_ms",
    "p95_ms",
    "p99_ms",
    "p999_ms",
    "corrected_p99_ms",
    "mean_ms",
    "max_ms",
    "ok_p50_ms",
    "ok_p90_ms",
    "ok_p95_ms",
    "ok_p99_ms",
    "ok_p999_ms",
    "ok_mean_ms",
    "ok_max_ms",
    "first_event_p50_ms",
    "first_event_p90_ms",
    "first_event_p95_ms",
    "first_event_p99_ms",
    "first_event_mean_ms",
    "first_event_max_ms",
    "between_events_p50_ms",
    "between_events_p90_ms",
    "between_events_p95_ms",
    "between_events_p99_ms",
    "between_events_mean_ms",
    "between_events_max_ms",
    "events_per_s",
    "per_token_p50_ms",
    "per_token_p90_ms",
    "per_token_p95_ms",
    "per_token_p99_ms",
    "per_token_mean_ms",
    "per_token_max_ms",
    "tokens_per_s_min",
    "tokens_per_s_p5",
    "tokens_per_s_p50",
    "tokens_per_s_mean",
    "input_tokens",
    "output_tokens",
    "output_tokens_per_s",
    "goodput_met",
    "goodput_share",
    "goodput_rps",
    "error_rate",
    "rps",
    "missed",
    "unfinished",
    "recovery_ms",
    "latency_drift",
    "memory_drift",
    "delivery_lost",
    "delivery_loss_rate",
    "delivery_duplicated",
    "delivery_p50_ms",
    "delivery_p90_ms",
    "delivery_p95_ms",
    "delivery_p99_ms",
    "delivery_max_ms",
]
#: How errors and the guide list the metrics.
METRIC_CHOICES = (*get_args(Metric), OWN_METRICS)

SIGNS = {"lt": "<", "le": "≤", "gt": ">", "ge": "≥"}


def is_metric(text: str) -> bool:
    """Whether the text is a built-in metric, or a statistic of a user's, such as `depth.p95`."""
    return text in get_args(Metric) or bool(statistic_in(text))


def tidy_metric(written: Any) -> Any:
    """Put a built-in metric in lower case. The names of users' metrics keep their case."""
    if not isinstance(written, str):
        return written
    return written.strip() if "." in written else written.strip().lower()


_OPS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_THRESHOLD = re.compile(
    r"\s*(?:(.+?)\s*:\s*)?([\w.]+)\s*([<>]=?)"
    r"\s*(-?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]{1,3})?|\{\{.+\}\})\s*(?:ms|%)?\s*"
)


def parse_threshold(text: str) -> dict[str, Any]:
    """Read a threshold such as `p95_ms<50`, or `pay:p95_ms<{{limit}}` for one step."""
    match = _THRESHOLD.fullmatch(text)
    if not match or not is_metric(tidy_metric(match[2])):
        raise LabError("load.threshold_invalid", value=cut(text, 60), choices=METRIC_CHOICES)
    step = {"step": match[1]} if match[1] else {}
    value = match[4] if "{{" in match[4] else float(match[4])
    return {"metric": match[2], "op": _OPS[match[3]], "value": value, **step}


# A limit on one metric, such as p95 latency, that a load must keep to in order to pass.
class Threshold(Part, omit_defaults=True):
    metric: Annotated[str, about(accept=tidy_metric, shown="|".join(METRIC_CHOICES))]
    op: Literal["lt", "le", "gt", "ge"]
    value: Annotated[
        float,
        about(
            shown="number; error_rate, goodput_share and the drifts are in %",
            ge=-sys.float_info.max,
            le=sys.float_info.max,
        ),
    ]
    abort_window_ms: (
        Annotated[
            int, about("end the load once broken over this sliding window", ge=100, le=600_000)
        ]
        | None
    ) = None
    step: Annotated[str, about("a step or group, or the journey's id for its passes")] | None = None

    def faults(self) -> Iterator[Problem]:
        metric = self.metric
        if not is_metric(metric):
            shown, near = cut(metric, 60), nearest(metric, get_args(Metric))
            yield problem(
                "node.choice", field="metric", value=shown, choices=METRIC_CHOICES, **near
            )
        elif statistic_in(metric):
            if self.step is not None:
                yield problem("metric.of_whole", field="step", metric=metric)
        elif self.value < 0:
            yield problem("node.range", field="value", min=0, max="∞", value=self.value)
        elif metric == "goodput_share" and 0 < self.value <= 1:
            yield problem("goal.percent", field="value")

    @classmethod
    def accept(cls, value: Any) -> Any:
        """Accept a threshold that is written as text."""
        return parse_threshold(value) if isinstance(value, str) else value
