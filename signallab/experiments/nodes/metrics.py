"""The step that records a number."""

from typing import Annotated

from signallab.documents import field_rules
from signallab.documents.fields import about
from signallab.documents.metrics import Better, metric_name
from signallab.documents.nodes import Node


class Metric(Node, kw_only=True):
    """In a journey: records a number under a name. A load's `metrics` has its count, mean and
    percentiles, for thresholds such as depth.p95<50."""

    in_graph = False
    in_journey = True
    example = {"name": "depth", "value": "{{random_int(0, 40)}}"}

    name: Annotated[str, about(rule=metric_name, accept=field_rules.trimmed)]
    value: Annotated[str, about("any finite number", scope="run", min_length=1)]
    better: Annotated[Better, about("for compare and the gate")] | None = None
