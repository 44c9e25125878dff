"""What the rounds have shown of one load, or of one step of a journey."""

from collections.abc import Iterator, Sequence

from msgspec import UnsetType

from signallab.comparison.sides import fitting_metrics
from signallab.gate.gross import Count, Streak, slow_requests
from signallab.gate.judging import MetricRounds
from signallab.gate.options import DEFAULT_METRICS, USUAL_METRICS
from signallab.results.loads import LoadResult
from signallab.results.measures import better_of, further_metrics, value_of

#: A busy machine makes requests slow far more often than it makes them fail.
FEWEST_FAILING_ROUNDS, _FEWEST_SLOW_ROUNDS = 3, 4


def is_latency(metric: str) -> bool:
    """Whether the metric is a time that requests took."""
    return metric.endswith("_ms")


class StepRecord:
    """Pairs the two sides' runs of a step.

    A rare step does not run in every round, so each of its runs waits for one of the other side.
    """

    def __init__(
        self, node: str, journey: str | UnsetType, metrics: Sequence[str], tolerance: float
    ) -> None:
        """Without `metrics` it judges the usual ones, and whatever else the runs have measured."""
        self.node = node
        self.journey = journey
        #: How many pairs of runs it has, and in how many the latencies were the generator's.
        self.pairs = self._pairs_ours = 0
        self._metrics = list(metrics or DEFAULT_METRICS)
        self._takes_further = not metrics
        self._tolerance = tolerance
        self._waiting: dict[int, LoadResult] = {}
        self._tracks: dict[str, MetricRounds] = {}
        self._failing = Streak(FEWEST_FAILING_ROUNDS)
        self._slow = Streak(_FEWEST_SLOW_ROUNDS)

    @property
    def are_latencies_ours(self) -> bool:
        """Whether latencies are wanted, but mostly showed the generator's own delay."""
        return self._pairs_ours * 2 > self.pairs and any(map(is_latency, self._metrics))

    def take(self, side: int, load: LoadResult, *, is_warm_up: bool) -> bool:
        """Take a run, and say whether it shows a gross change that later rounds have to confirm.

        A warm-up counts only towards such a change.
        """
        self._waiting[side] = load
        if len(self._waiting) < 2:
            return False
        a, b = self._waiting.pop(0), self._waiting.pop(1)
        are_ours = a.latencies_ours or b.latencies_ours
        self._failing.add(*(Count(each.tries - each.ok, each.tries) for each in (a, b)))
        if a.sent and b.sent and not are_ours:
            self._slow.add(*slow_requests(a, b, self._tolerance))
        if not is_warm_up:
            self._track(a, b, are_ours=are_ours)
        return self._failing.is_young or self._slow.is_young

    def _track(self, a: LoadResult, b: LoadResult, *, are_ours: bool) -> None:
        self.pairs += 1
        self._pairs_ours += are_ours
        if self._takes_further:
            further = (each for each in further_metrics((a, b)) if better_of(each, b, a))
            self._metrics += [each for each in further if each not in self._metrics]
        for metric in fitting_metrics(self._metrics, (a, b), is_step=bool(self.journey)):
            before, after = value_of(a, metric), value_of(b, metric)
            if before is None or after is None or (are_ours and is_latency(metric)):
                continue
            if metric not in self._tracks:
                better = better_of(metric, b, a)
                self._tracks[metric] = MetricRounds(self.node, self.journey, metric, better)
            self._tracks[metric].add(before, after, b.tries)

    def has_measured(self, metric: str) -> bool:
        return metric in self._tracks

    def end_warm_up(self) -> None:
        """Drop any unpaired run of the warm-up, which must not be paired with a run that counts."""
        self._waiting.clear()

    def tracks(self, chance: float) -> Iterator[tuple[MetricRounds, int]]:
        """Each metric's track, with the number of gross rounds that decide it, if any do."""
        failing, slow = self._failing.decisive_rounds(chance), self._slow.decisive_rounds(chance)
        for metric in filter(self._tracks.__contains__, dict.fromkeys(self._metrics)):
            is_of_requests = is_latency(metric) and metric in USUAL_METRICS
            gross_rounds = slow if is_of_requests else failing if metric == "error_rate" else 0
            yield self._tracks[metric], gross_rounds
