"""Which route came nearest to a request that none took, and why it missed. No I/O."""

import bisect
import difflib
from collections.abc import Sequence

from msgspec import to_builtins

from signallab.problems import Problem, problem
from signallab.results.services import NearMiss
from signallab.templating import as_str
from signallab.text import compact_json, cut
from workers.protocols.http.emulator.conditions import CompiledCondition, View
from workers.protocols.http.emulator.routes import Prefix, RouteEntry, Router

#: Only this many routes, or segments, are compared closely.
MAX_COMPARED = 32


def by_conditions(tried: Sequence[RouteEntry], request: View) -> NearMiss:
    """Of routes whose method and path fit, the one with the fewest conditions that fail."""
    failing = [
        (entry, [test for test in entry.matcher.tests if not test.passes(request)])
        for entry in tried[:MAX_COMPARED]
    ]
    entry, (test, *_) = min(failing, key=lambda each: len(each[1]))
    return _miss(entry, _why_not(test, request))


def _why_not(test: CompiledCondition, request: View) -> Problem:
    condition = test.condition
    if condition.where or not condition.on:
        return problem("emulator.miss_nested", condition=cut(compact_json(to_builtins(condition))))
    return problem(
        "emulator.miss_condition",
        condition=f"{condition.on} {condition.name}".strip(),
        op=condition.op,
        expected=cut(condition.value, 60),
        value=cut(", ".join(map(as_str, test.found(request))), 60),
    )


def by_path(router: Router, method: str, given: list[str]) -> NearMiss | None:
    """The route that differs in its method alone, or else the one whose path is most alike."""
    for entry in router.prefix_of(given).ending_here():
        if entry.pattern.params(given) is not None:
            why = problem("emulator.miss_method", method=entry.matcher.method, given=method)
            return _miss(entry, why)
    prefix = router.root
    for segment in given:
        onward = _nearest_child(prefix, segment)
        if onward is None:
            break
        prefix = onward
        if not prefix.is_expanded:
            router.expand(prefix)
    path = cut("/" + "/".join(given), 200)

    def likeness(entry: RouteEntry) -> tuple[float, bool]:
        alike = difflib.SequenceMatcher(None, entry.matcher.path[:200], path).ratio()
        return alike, entry.matcher.takes(method)

    shortest = sorted(prefix.entries, key=lambda each: len(each.pattern.literals) != len(given))
    nearest = max((prefix.ending_here() or shortest)[:MAX_COMPARED], key=likeness, default=None)
    return _miss(nearest, problem("emulator.miss_path", path=path)) if nearest else None


def _nearest_child(prefix: Prefix, segment: str) -> Prefix | None:
    """The child prefix for this segment. If that has no routes, the most similar literal one."""
    onward = prefix.literals.get(segment) or prefix.other
    if onward.entries or onward.shared:
        return onward
    known = sorted(filter(None, prefix.literals))
    if len(known) > 2 * MAX_COMPARED:
        at = max(bisect.bisect(known, segment) - MAX_COMPARED, 0)
        known = known[at : at + 2 * MAX_COMPARED]
    close = difflib.get_close_matches(segment[:100], known, n=1, cutoff=0)
    return prefix.literals[close[0]] if close else None


def _miss(entry: RouteEntry, why: Problem) -> NearMiss:
    return NearMiss(entry.rule, f"{entry.matcher.method} {entry.matcher.path}", why)
