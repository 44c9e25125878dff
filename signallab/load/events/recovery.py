"""How long the target took to recover from trouble."""

import math
from collections.abc import Iterable, Iterator, Sequence

from signallab.results.load_events import FAULTS, TROUBLE, LoadEvent

#: Times that are this close are the same, as far as a load's seconds can tell.
_CLOSE_S = 1


def overlapping(events: Iterable[LoadEvent], gap_s: float = 0) -> list[list[LoadEvent]]:
    """The events in groups, with a gap of more than `gap_s` between one group and the next."""
    groups: list[list[LoadEvent]] = []
    for event in sorted(events, key=lambda each: each.from_s):
        if groups and event.from_s <= max(each.to_s for each in groups[-1]) + gap_s:
            groups[-1].append(event)
        else:
            groups.append([event])
    return groups


def recoveries(trouble: Iterable[LoadEvent], faults: Sequence[LoadEvent]) -> Iterator[LoadEvent]:
    """A `recovered` event for each time of trouble that ended.

    The recovery counts from the end of the fault. If the fault was not ours, its end is unknown, so
    the recovery counts from the trouble's beginning, which is an upper bound.
    """
    for group in overlapping(trouble, _CLOSE_S):
        if any(each.ongoing for each in group):
            continue
        first, end_s = group[0], max(each.to_s for each in group)
        event = LoadEvent(kind="recovered", from_s=first.from_s, to_s=end_s)
        fault = _last_fault(first.from_s, end_s, faults)
        if fault:
            event.from_s, event.to_s = fault.to_s, max(end_s, fault.to_s)
            event.node, event.profile = fault.node, fault.profile
        elif first.kind == "saturated":  # The fault was our own overload.
            event.from_s, event.metric = first.eased_s or first.to_s, "rps"
        else:
            outages = [each.to_s for each in group if each.kind in ("errors", "silent")]
            event.eased_s = max(outages or [each.eased_s or each.to_s for each in group])
        event.recovery_ms = round(1000 * (event.to_s - event.from_s))
        yield event


def worst_recovery_ms(events: Sequence[LoadEvent]) -> float | None:
    """The longest recovery: 0 if nothing went wrong, and None if the load ended in trouble."""
    faults_s = [each.from_s for each in events if each.kind in FAULTS]
    for each in events:
        # Latency that has kept rising since a fault has not recovered from it either.
        since_fault = each.from_s >= min(faults_s, default=math.inf) - _CLOSE_S
        is_rising = each.kind == "drift" and each.metric != "memory_mb" and since_fault
        if each.ongoing and (each.kind in TROUBLE or is_rising):
            return None
    return max((each.recovery_ms or 0 for each in events), default=0)


def _last_fault(from_s: float, to_s: float, faults: Sequence[LoadEvent]) -> LoadEvent | None:
    """The last fault that ended during this trouble."""
    # A relay's profile that was in force just before the trouble is the ordinary network, and not a
    # fault.
    ordinary = {
        (each.node, each.profile)
        for each in faults
        if each.profile and each.from_s < from_s - _CLOSE_S and abs(each.to_s - from_s) <= _CLOSE_S
        if any(other.node == each.node and other.from_s == each.to_s for other in faults)
    }
    ended = [
        each
        for each in faults
        if not each.ongoing and (each.node, each.profile) not in ordinary
        if each.from_s < to_s and from_s - _CLOSE_S <= each.to_s <= to_s + _CLOSE_S
    ]
    return max(ended, key=lambda each: each.to_s, default=None)
