"""A run's totals as counters that only rise, for pushing. No I/O.

The names are those of a lab host's `/metrics`, so the same queries serve for both.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from operator import add

from signallab.commands.outputs import Buckets, Labels
from signallab.commands.snapshots import Snapshot
from signallab.load.tally import Tally
from signallab.results.metrics import Statistics

#: Past this many statuses in one step, the rest are pushed together as `other`.
MAX_STATUSES = 64


class Sums:
    """Counters and histograms, each by its labels."""

    def __init__(self) -> None:
        self.counters: defaultdict[str, Counter[Labels]] = defaultdict(Counter)
        self.latencies: dict[Labels, Buckets] = {}
        #: For each node, what belongs to no step. Its named metrics are there.
        self.own: defaultdict[Labels, Tally] = defaultdict(Tally)

    def metrics(self, masked: Callable[[str], str]) -> dict[Labels, float]:
        """Each statistic of each named metric, over the whole run so far."""
        return {
            (*of_load, ("metric", masked(name)), ("stat", stat)): value
            for of_load, tally in self.own.items()
            for name, metric in tally.metrics().items()
            for stat in Statistics.__struct_fields__
            if (value := getattr(metric, stat)) is not None
        }


class RunCounters:
    """Adds up a run's loads. The levels of a sweep, or the rounds of a loop, add to each other.

    `masked` hides what is secret in the name of a node or a step.
    """

    def __init__(self, masked: Callable[[str], str]) -> None:
        self._masked = masked
        self._ended = Sums()
        #: For each node's latest load, the latest snapshot of each shard.
        self._latest: dict[str, dict[int, Snapshot]] = {}
        self._statuses: defaultdict[Labels, set[str]] = defaultdict(set)

    def begin(self, node: str) -> None:
        """Begin a new load of this node. Its previous load has ended, so those totals are final."""
        self._add(self._ended, node, self._latest.get(node, {}).values())
        self._latest[node] = {}

    def take(self, node: str, snapshot: Snapshot) -> None:
        self._latest[node][snapshot.shard] = snapshot

    def sums(self) -> Sums:
        sums = deepcopy(self._ended)
        for node, shards in self._latest.items():
            self._add(sums, node, shards.values())
        return sums

    def gauges(self) -> dict[str, Counter[Labels]]:
        """The requests in flight and the active users, at this moment."""
        gauges: defaultdict[str, Counter[Labels]] = defaultdict(Counter)
        for node, shards in self._latest.items():
            labels = (("node", self._masked(node)),)
            for snapshot in shards.values():
                waiting = Tally.of_all(*snapshot.steps.values()).histograms["waiting"]
                gauges["signallab_load_in_flight"][labels] += waiting.count
                if snapshot.passes:
                    gauges["signallab_load_users"][labels] += snapshot.own.counts.get("users", 0)
        return gauges

    def _add(self, sums: Sums, node: str, snapshots: Iterable[Snapshot]) -> None:
        counters, of_load = sums.counters, (("node", self._masked(node)),)
        for snapshot in snapshots:
            counters["signallab_load_missed"][of_load] += snapshot.own.counts.get("missed", 0)
            sums.own[of_load] = Tally.of_all(sums.own[of_load], snapshot.own)
            for step, tally in snapshot.steps.items():
                of_step = (*of_load, ("step", self._masked(step)))
                for name in ("sent", "failed"):
                    counters[f"signallab_load_{name}"][of_step] += tally.counts.get(name, 0)
                for status, count in tally.statuses.items():
                    counters["signallab_load_requests"][self._with(of_step, status)] += count
            if snapshot.passes:
                passes = Counter(snapshot.passes.counts)
                passes["completed"] = passes["sent"] - passes["failed"]
                for state in ("started", "completed", "failed"):
                    counters["signallab_load_passes"][(*of_load, ("state", state))] += passes[state]
            for each in snapshot.by_status:
                labels = self._with((*of_load, ("step", self._masked(each.step))), each.status)
                earlier = sums.latencies.get(labels) or Buckets([0] * len(each.counts), 0)
                counts = list(map(add, earlier.counts, each.counts))
                sums.latencies[labels] = Buckets(counts, earlier.sum_s + each.sum_s)

    def _with(self, of_step: Labels, status: str) -> Labels:
        known = self._statuses[of_step]
        if len(known) < MAX_STATUSES:
            known.add(status)
        return (*of_step, ("status", status if status in known else "other"))
