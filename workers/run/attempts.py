"""One node's execution: its events and its retries."""

import time
from functools import partial
from typing import Any

from signallab.documents.nodes import Node, Retried, Retry, Send
from signallab.errors import LabError, located
from signallab.experiments.nodes import EmulatorNode
from signallab.protocols.http.nodes import Http
from signallab.runtime.clock import ms_since
from workers.run.context import STEPS, Abandoned, Branch, Done, Run, Step
from workers.run.load import run_load
from workers.run.repeats import repeated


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
        return await repeated(partial(_retried, node, step), node.repeat, step)
    now = time.perf_counter()
    step.scope.due_s = now - step.run.shared(_first_times).setdefault(node.id, now)
    return await _retried(node, step)


async def _retried(node: Node, step: Step) -> Done:
    """Perform the step, trying again as its `retry` allows."""
    ready = node if node.renders_itself or isinstance(node, EmulatorNode) else step.render(node)
    perform = STEPS[type(node)]
    retry = node.retry if isinstance(node, Retried) else None
    for attempt in range(1, retry.attempts if retry else 1):
        assert retry
        try:
            done = await perform(ready, step)
            _refuse_listed_status(retry, node, step)
            return done
        except LabError as error:
            if step.run.failure:
                raise
            pause_ms = retry.pause_ms(attempt)
            params = {"attempt": attempt, "attempts": retry.attempts, "ms": pause_ms}
            step.report("retry", "step.retry", params, error=error.problem.at(node.id))
            await step.pause(pause_ms)
            step.has_retried = True
    return await perform(ready, step)


def _refuse_listed_status(retry: Retry, node: Node, step: Step) -> None:
    """Fail an attempt whose status is listed for a retry. The last attempt is not checked."""
    if isinstance(node, Http) and step.response.status in retry.statuses:
        raise LabError("retry.status", status=step.response.status)


def _first_times(_: Run) -> dict[str, float]:
    """For `run.shared`: when each node first ran, from which its waves are counted in a loop."""
    return {}
