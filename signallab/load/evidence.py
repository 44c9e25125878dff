"""Choosing the few requests that show best why a load failed or was slow."""

import heapq
import re
from collections.abc import Iterable

from msgspec.structs import replace

from signallab.results.samples import Failure, Sample, SlowRequest

MAX_SAMPLES = 5
MAX_SLOWEST = 10
#: How much of an answer's body a sample keeps, and how many characters of its headers.
MAX_SAMPLE_BYTES = 2048
#: Only the commonest this many kinds of failure are listed. `statuses` still counts them all.
MAX_FAILURES = 32

#: A word with a digit in it is an id, a time or a number, and says nothing about the cause.
_words = re.compile(r"(?<![\w-])[^\W\d]+(?![\w-])").findall


def wording_of(body: str) -> frozenset[str]:
    """A body's words without digits, which are the same in one message about different requests."""
    return frozenset(_words(body))


def absorb(kept: Sample | Failure, other: Sample | Failure) -> None:
    """Count `other` into `kept`, and widen its times to match."""
    kept.count += other.count
    kept.first_s = min(kept.first_s, other.first_s)
    kept.last_s = max(kept.last_s, other.last_s)


def most_different(samples: Iterable[Sample], limit: int = MAX_SAMPLES) -> list[Sample]:
    """At most `limit` samples, which also count the others that are most like them.

    Bodies that differ at all are kept apart while there is room for every one.
    """
    by_body: dict[tuple[str, str | None], Sample] = {}
    for sample in sorted(samples, key=lambda each: each.first_s):
        key = sample.body, sample.error.code if sample.error else None
        if key in by_body:
            absorb(by_body[key], sample)
        else:
            by_body[key] = replace(sample)
    found = list(by_body.values())
    has_room = len(found) <= limit and not any(sample.varies for sample in found)
    return found if has_room else _by_wording(found, limit)


def _by_wording(samples: list[Sample], limit: int) -> list[Sample]:
    """Begin with the earliest, and keep adding the one that is least like any chosen so far."""
    words = [wording_of(sample.body) for sample in samples]

    def distance(one: int, other: int) -> float:
        return len(words[one] ^ words[other]) / (len(words[one] | words[other]) or 1)

    chosen, everyone = [0], range(len(samples))
    nearest = [(distance(each, 0), 0) for each in everyone]
    while len(chosen) < limit:
        farthest = max(everyone, key=lambda each: nearest[each][0])
        if not nearest[farthest][0]:
            break
        chosen.append(farthest)
        nearest = [min(nearest[each], (distance(each, farthest), farthest)) for each in everyone]
    for each, (_, like) in enumerate(nearest):
        if each != like:
            absorb(samples[like], samples[each])
            samples[like].varies = True
    return [samples[each] for each in sorted(chosen)]


def merged_failures(failures: Iterable[Failure], start_s: float = 0) -> list[Failure]:
    """Merge all shards' failures, the commonest first. Times move to the run's clock by
    `start_s`."""
    merged: dict[tuple[object, str], Failure] = {}
    for failure in failures:
        key = failure.step, failure.status
        if key in merged:
            absorb(merged[key], failure)
            merged[key].samples += failure.samples
        else:
            merged[key] = replace(failure, samples=list(failure.samples))
    commonest = heapq.nlargest(MAX_FAILURES, merged.values(), key=lambda each: each.count)
    for failure in commonest:
        failure.samples = most_different(failure.samples)
        timed: list[Failure | Sample] = [failure, *failure.samples]
        for each in timed:
            each.first_s = round(start_s + each.first_s, 3)
            each.last_s = round(start_s + each.last_s, 3)
    return commonest


def merged_slowest(requests: Iterable[SlowRequest], start_s: float = 0) -> list[SlowRequest]:
    """The slowest of all shards' requests."""
    slowest = heapq.nlargest(MAX_SLOWEST, requests, key=lambda each: each.ms)
    return [replace(each, at_s=round(start_s + each.at_s, 3)) for each in slowest]
