"""A journey's timed groups and named metrics, as the supervisor follows them over time."""

from collections import defaultdict

from signallab.commands.loads import LoadPlan
from signallab.commands.snapshots import Snapshot
from signallab.experiments.measure_checks import better_by_name
from signallab.load.distribution import Distribution
from signallab.load.tally import METRIC, OVER_TIME
from signallab.load.timeline import TimeLine, rows_for_each
from signallab.load.totals import Totals
from signallab.results.loads import LoadResult
from signallab.results.metrics import MetricSecond


class NamedSeries:
    """Builds the time lines of groups and metrics. A name may first appear in any snapshot."""

    def __init__(self, plan: LoadPlan) -> None:
        self._better = better_by_name(plan.node, plan.load)
        self._groups: dict[str, TimeLine] = {}
        #: Each series' values by row of the load's own time line.
        self._metrics: defaultdict[str, defaultdict[int, Distribution]] = defaultdict(_rows)
        self._seconds_per_row = 1

    def take(self, snapshot: Snapshot, seconds_per_row: int) -> None:
        """`seconds_per_row` is that of the load's own time line."""
        for name in snapshot.groups.keys() - self._groups.keys():
            self._groups[name] = TimeLine(rows_for_each(len(snapshot.groups)))
        for row in snapshot.group_rows:
            assert row.step
            self._groups[row.step].add(row)
        self._widen_rows(seconds_per_row)
        for each in snapshot.metric_rows:
            self._metrics[each.name][each.second // seconds_per_row].merge(each.values)

    def complete(self, result: LoadResult, totals: Totals, last_second: int) -> None:
        """Add their time lines to a result that already has the load's own."""
        for group in result.groups:
            line = self._groups[group.step]
            line.reach(last_second)
            group.seconds, group.seconds_per_row = line.rows(), line.seconds_per_row
            group.buckets = totals.groups[group.step].latency.buckets()
        self._widen_rows(result.seconds_per_row)
        for name, metric in result.metrics.items():
            metric.better, metric.seconds = self._better(name), self._seconds(METRIC + name, result)
        if result.stream:
            followed = filter(self._metrics.get, OVER_TIME)
            result.stream.seconds = {name: self._seconds(name, result) for name in followed}

    def _seconds(self, key: str, result: LoadResult) -> list[MetricSecond]:
        return [_second(self._metrics[key].get(row)) for row in range(len(result.seconds))]

    def _widen_rows(self, seconds_per_row: int) -> None:
        factor, self._seconds_per_row = seconds_per_row // self._seconds_per_row, seconds_per_row
        for name, narrow in self._metrics.items() if factor > 1 else ():
            wide = self._metrics[name] = _rows()
            for row, values in narrow.items():
                wide[row // factor].merge(values)


def _rows() -> defaultdict[int, Distribution]:
    return defaultdict(Distribution)


def _second(values: Distribution | None) -> MetricSecond:
    if values is None:
        return MetricSecond()
    found = values.statistics()
    return MetricSecond(found.count, found.mean, found.p50, found.p95, found.p99)
