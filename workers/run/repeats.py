"""Sending again and again, on a grid of due times that slow sends cannot stretch."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

from signallab.documents.nodes import Repeat
from signallab.network.fence import MAX_OUTSIDE_PER_S
from signallab.problems import Problem, problem
from signallab.runtime.clock import ms_since
from workers.network.outside import OUTSIDE
from workers.run.context import Abandoned, Done, Step

#: A repeat reports its first send, and then at most one in this long.
_REPORT_S = 1
#: A rate promises a number of sends, so the last ones may still go this long after the duration.
_GRACE_MS = 500
#: A rate counts as held while no send is later than this, or than one period.
_TOLERATED_MS = 50


async def repeated(send: Callable[[], Awaitable[object]], repeat: Repeat, step: Step) -> Done:
    """Send as `repeat` says. Each send renders for its due time, even if it leaves late."""
    began = time.perf_counter()
    reported = began - _REPORT_S
    due_ms = latest_ms = 0.0
    for sent in itertools.count(1):
        latest_ms = max(latest_ms, ms_since(began) - due_ms)
        step.scope.due_s = due_ms / 1000
        await send()
        # Rounded, so that 600 periods of a sixtieth of a second are exactly ten seconds.
        due_ms = round(sent * repeat.period_ms, 6) + step.scope.draw() % (repeat.jitter_ms + 1)
        if _is_over(repeat, sent, due_ms, ms_since(began)):
            break
        if time.perf_counter() - reported >= _REPORT_S:
            reported = time.perf_counter()
            step.report("repeating", "step.repeating", {"count": sent})
        await asyncio.sleep(0)  # Let other tasks run, even while late sends are catching up.
        await step.pause(due_ms - ms_since(began))
        if repeat.period_ms * MAX_OUTSIDE_PER_S >= 1000:  # Catching up must not break the limit.
            await step.pause(OUTSIDE.wait_s() * 1000)
        if step.run.failure:
            raise Abandoned
        step.advance()
    facts = {"count": sent, "ms": round(ms_since(began))}
    latest_ms = max(latest_ms, ms_since(began) - due_ms if due_ms < repeat.planned_ms else 0)
    return Done("step.repeated", facts, warnings=_lateness(repeat, latest_ms))


def _is_over(repeat: Repeat, sent: int, next_due_ms: float, elapsed_ms: float) -> bool:
    if repeat.until == "count":
        return sent == repeat.count
    grace_ms = _GRACE_MS if repeat.rate_hz else 0
    return max(next_due_ms, elapsed_ms - grace_ms) >= repeat.duration_ms


def _lateness(repeat: Repeat, latest_ms: float) -> list[Problem]:
    if not repeat.rate_hz or latest_ms <= max(repeat.period_ms, _TOLERATED_MS):
        return []
    facts = {"rate_hz": repeat.rate_hz, "ms": round(latest_ms)}
    return [problem("repeat.late").at(None, ("repeat", "rate_hz"), **facts)]
