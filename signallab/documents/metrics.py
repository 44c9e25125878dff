"""The names of the metrics that users record themselves."""

import re
from typing import Any, Literal

from signallab.errors import LabError
from signallab.templating import NAME
from signallab.text import cut

#: The most metrics that a load keeps, and the most names that it times besides its groups.
MAX_NAMES = 64
STATISTICS = ("count", "min", "mean", "p5", "p50", "p90", "p95", "p99", "p999", "max")
#: How errors and the guide list users' metrics beside the built-in ones.
OWN_METRICS = f"NAME.{'/'.join(STATISTICS)}"

Better = Literal["lower", "higher"]


def metric_name(text: str, _: Any = None) -> None:
    """Require a name that a threshold can be written with."""
    if not re.fullmatch(NAME, text):
        raise LabError("name.invalid", name=cut(text, 60))


def statistic_in(metric: str) -> tuple[str, str] | None:
    """Split a metric such as `depth.p95` into name and statistic. None for a built-in metric."""
    name, _, statistic = metric.rpartition(".")
    return (name, statistic) if statistic in STATISTICS and re.fullmatch(NAME, name) else None
