"""A load's totals, as shards keep them and as the supervisor merges them."""

from collections import Counter, defaultdict
from typing import Any, Self

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from signallab.commands.snapshots import PackedTally
from signallab.load.distribution import Distribution
from signallab.load.histogram import Histogram
from signallab.results.metrics import MetricResult
from signallab.results.series import Goodput, StreamResult, Tokens

#: Histograms that describe the present moment. All the others only ever grow.
GAUGES = ("waiting", "overdue")
#: The prefix of the keys under which a user's metric is counted.
METRIC = "metric "
#: The histograms of a stream that are also followed second by second.
OVER_TIME = ("first_event", "per_token")


class Tally:
    """Named counts, histograms of times and other distributions: a new measure is a new name.

    A step counts `sent`, `failed`, `redirects`, `answered` and `finished`, which is `answered` plus
    the messages that await no answer. `unsent` are those of `failed` that could not be made. Its
    histograms are `ok`, `failed`, `corrected`, `first_byte`, and `waiting`: the ages of its
    requests in flight. A step whose answers are streams also counts `streams` and `events`, and
    has the histograms `first_event` and `between_events`. A model's streams add the counts
    `input_tokens`, `output_tokens`, `with_usage` and `without_usage`, the histogram `per_token`,
    and the distribution `tokens_per_s`. With a goal, `goal_met` of the `goal_due` have met it.

    The whole load also counts:

    - `missed`, `received_bytes`, `unsolicited`, `connections`, `slots` and `users`
    - `ambiguous`: unsolicited messages that could as well have been taken for answers
    - `resent`: requests sent again because their connection had gone stale
    - `late_generator`, `late_target`, `missed_generator`, `missed_target`: requests that were
      held up by our own process, or because every slot was waiting for the target
    - `exhausted`: connections that this machine had no descriptor or port for
    - `blocked`: how often a script was found to limit the load with a blocking call
    - `refused_streams`: how often an HTTP/2 server would not take a request
    - `sessions_opened`, `sessions_closed`, `sessions_expired`: see `SessionCounts`
    - `timed_by_reading`: answers whose latency may include the wait for us to read or write
    - `users_worked`, `users_stuck`, `users_never_started`: see `UserCounts`
    - `users_ms`, `lost_ms`: the time of all users together, and the part of it that they lost

    Its histograms are `lag`, `connect`, `tls` and `handshake`; `unloaded`, the latency of the first
    requests; `crowded`, that of requests which had to wait for a slot; and `overdue`, the waits
    of missed requests for which no slot has come free yet.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()
        self.histograms: defaultdict[str, Histogram] = defaultdict(Histogram)
        self.distributions: defaultdict[str, Distribution] = defaultdict(Distribution)

    @classmethod
    def of_all(cls, *parts: "Tally | PackedTally") -> Self:
        whole = cls()
        for part in parts:
            whole.counts.update(part.counts)
            whole.statuses.update(part.statuses)
            for name, histogram in part.histograms.items():
                whole.histograms[name].merge(histogram)
            for name, distribution in part.distributions.items():
                whole.distributions[name].merge(distribution)
        return whole

    def packed(self) -> PackedTally:
        histograms = {name: each.packed() for name, each in self.histograms.items()}
        distributions = {name: each.packed() for name, each in self.distributions.items()}
        return PackedTally(dict(self.counts), dict(self.statuses), histograms, distributions)

    def merged(self, *names: str) -> Histogram:
        return Histogram.of_all(*(self.histograms[name] for name in names))

    @property
    def latency(self) -> Histogram:
        return self.merged("ok", "failed")

    def since(self, earlier: "Tally") -> "Tally":
        """What was added after `earlier`, with the gauges as they are now."""
        between = Tally()
        between.counts = self.counts - earlier.counts
        for name, now in self.histograms.items():
            if name not in GAUGES:
                now = Histogram.of_counts(now.counts - earlier.histograms[name].counts)
            between.histograms[name] = now
        for name, values in self.distributions.items():
            between.distributions[name] = values.since(earlier.distributions[name])
        return between

    def figures(self, seconds: float, warmup_s: float = 0) -> dict[str, Any]:
        """The keys of a `Series`, for a target that took this long over these requests."""
        sent, failed, unsent = (self.counts[name] for name in ("sent", "failed", "unsent"))
        tries = sent + unsent
        return asdict(self.latency.latencies()) | {
            "sent": sent,
            "ok": tries - failed,
            "failed": failed,
            "unsent": unsent,
            "redirects": self.counts["redirects"],
            "rps": per_second(self.counts["finished"], seconds),
            # Significant digits, so that one failure in a billion is not rounded to none.
            "error_rate": float(f"{100 * failed / tries:.6g}") if tries else 0,
            "statuses": dict(self.statuses.most_common()),
            "successful": self.histograms["ok"].summary(),
            "corrected": self.merged("corrected", "overdue").summary(),
            "stream": self._stream(seconds),
            "goodput": self._goodput(seconds - warmup_s),
        }

    def metrics(self) -> dict[str, MetricResult]:
        """The users' own metrics by name."""
        return {
            key.removeprefix(METRIC): MetricResult(
                **asdict(replace(values.statistics(), count=self.counts[key]))
            )
            for key, values in self.distributions.items()
            if key.startswith(METRIC)
        }

    def _goodput(self, seconds: float) -> Goodput | UnsetType:
        met, due = self.counts["goal_met"], self.counts["goal_due"]
        if not due:
            return UNSET
        # Rounded down, so that one request in a billion that fell short is not rounded away.
        return Goodput(met=met, share=100_000 * met // due / 1000, rps=per_second(met, seconds))

    def _tokens(self, seconds: float) -> Tokens | UnsetType:
        counts, rates = self.counts, self.distributions["tokens_per_s"]
        with_usage, without_usage = counts["with_usage"], counts["without_usage"]
        if not (with_usage or without_usage):
            return UNSET
        return Tokens(
            counted="both" if with_usage and without_usage else "usage" if with_usage else "events",
            input=counts["input_tokens"] or None,
            output=counts["output_tokens"],
            output_per_s=per_second(counts["output_tokens"], seconds),
            per_token=self.histograms["per_token"].summary(),
            request_per_s=rates.statistics() if rates.count else None,
        )

    def _stream(self, seconds: float) -> StreamResult | UnsetType:
        if not (self.counts["streams"] or self.counts["events"]):
            return UNSET
        return StreamResult(
            events=self.counts["events"],
            events_per_s=per_second(self.counts["events"], seconds),
            first_event=self.histograms["first_event"].summary(),
            between_events=self.histograms["between_events"].summary(),
            tokens=self._tokens(seconds),
        )


def per_second(count: float, seconds: float) -> float:
    """A rate rounded to three decimals, or 0 if no time has passed."""
    return round(count / seconds, 3) if seconds > 0 else 0
