"""One node's execution: its events, its retries and its repeats."""

import itertools
import time
from typing import Any

from signallab.clock import ms_since
from signallab.documents.nodes import EmulatorNode, Node, Repeat, Retried, Send
from signallab.errors import LabError, located
from workers.run.context import STEPS, Abandoned, Branch, Done, Run, Step
from workers.run.steps.load import run_load

MAX_PAUSE_MS = 60_000
#: A repeat reports its first send, and then at most one in this long.
_REPEAT_REPORT_S = 1


async def execute(run: Run, node: Node, branch: Branch) -> str | None:
    """Run a node, and return the output taken, or None if the branch ends here."""
    step = Step(run, node, branch)
    began = time.perf_counter()
    step.report("running", "step.running")
    await run.job.flushed()
    try:
        with located(node.id):
            done = run.judged(step, await _perform(node, step))
    except Abandoned:
        return None
    except LabError as error:
        done = Done("", error=error.problem)
    facts: dict[str, Any] = {
        "ms": ms_since(began),
        "vars": step.kept or None,
        "load": done.load,
        "warnings": [warning.at(node.id) for warning in done.warnings],
    }
    if done.error:
        failure = done.error.at(node.id)
        step.report("failed", None, error=failure, **facts)
        run.fail(failure)
        return None
    step.report("passed", done.key, done.params, **facts)
    return done.port or next(iter(node.outputs), None)


async def _perform(node: Node, step: Step) -> Done:
    if isinstance(node, Send) and node.load:
        return await run_load(node, step)
    if isinstance(node, Send) and node.repeat:
        return await _repeated(node, node.repeat, step)
    return await _retried(node, step)


async def _retried(node: Node, step: Step) -> Done:
    ready = node if node.renders_itself or isinstance(node, EmulatorNode) else step.render(node)
    perform = STEPS[type(node)]
    retry = node.retry if isinstance(node, Retried) else None
    for attempt in range(1, retry.attempts if retry else 1):
        assert retry
        try:
            return await perform(ready, step)
        except LabError as error:
            if step.run.failure:
                raise
            factor = 2 ** (attempt - 1) if retry.backoff == "exponential" else 1
            pause_ms = min(retry.delay_ms * factor, MAX_PAUSE_MS)
            params = {"attempt": attempt, "attempts": retry.attempts, "ms": pause_ms}
            step.report("retry", "step.retry", params, error=error.problem.at(node.id))
            await step.pause(pause_ms)
            step.has_retried = True
    return await perform(ready, step)


async def _repeated(node: Node, repeat: Repeat, step: Step) -> Done:
    """Sends are due on a grid from the first, so that slow ones do not stretch the interval."""
    began = time.perf_counter()
    reported = began - _REPEAT_REPORT_S
    for sent in itertools.count(1):
        await _retried(node, step)
        due_ms = sent * repeat.interval_ms + step.scope.draw() % (repeat.jitter_ms + 1)
        if repeat.until == "count":
            if sent == repeat.count:
                break
        elif max(due_ms, ms_since(began)) >= repeat.duration_ms:
            break
        if time.perf_counter() - reported >= _REPEAT_REPORT_S:
            reported = time.perf_counter()
            step.report("repeating", "step.repeating", {"count": sent})
        await step.pause(due_ms - ms_since(began))
        if step.run.failure:
            raise Abandoned
        step.advance()
    return Done("step.repeated", {"count": sent, "ms": round(ms_since(began))})
