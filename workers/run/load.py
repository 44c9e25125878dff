"""The step of a node that has a `load`. The supervisor runs it; this waits for it."""

from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from signallab.commands.loads import LoadEnd, LoadPlan, LoadProgress, LoadRun
from signallab.documents.varying import generated_texts, with_steady_values
from signallab.experiments import nodes
from signallab.experiments.code import base_url_of
from signallab.experiments.nodes.journeys import nested_steps
from signallab.load.quick import without_login
from signallab.problems import problem
from signallab.protocols.ws.nodes import WsConnect
from signallab.results.events import Event
from signallab.results.loads import CapacityResult, LoadResult, SweepResult
from signallab.text import cut
from workers.run.context import PLANNERS, Abandoned, Done, Step
from workers.runtime import unless_set


async def run_load(node: nodes.Send | nodes.Journey, step: Step) -> Done:
    """Run a node's load and report its progress. `node` is unrendered, for the shards to render."""
    command = LoadRun(_plan(node, step))

    def report(event: Event) -> None:
        if not isinstance(event, LoadProgress):
            return
        found = event.load.capacity
        if isinstance(found, CapacityResult) and found.capacity_rps:
            step.report(
                "load", "step.capacity_at_least", {"rps": found.capacity_rps}, load=event.load
            )
        else:
            step.report("load", *_so_far(event.load), load=event.load)

    step.act()
    end = await unless_set(step.run.failing, "load", step.run.job.call(command, report))
    if end is None:
        raise Abandoned
    if isinstance(node, nodes.Send):
        unvaried = [] if command.plan.load.vary else generated_texts(replace(node, load=None))
        if unvaried:
            end.warnings.append(problem("load.not_varied", field=unvaried[0].path))
    return _done(end)


def _so_far(load: LoadResult) -> tuple[str, dict[str, Any]]:
    """The message for a load's last second, which says so if nothing was answered."""
    recent = load.recent
    facts: dict[str, Any] = {"sent": load.sent}
    if not recent:
        return "step.load_so_far", facts
    facts |= to_builtins(recent) | {"rps": round(recent.rps)}
    if recent.in_flight and not recent.rps:
        return "step.load_stalled", facts | {"waiting_s": round((recent.waiting_ms or 0) / 1000, 1)}
    return "step.load_now", facts


def _done(end: LoadEnd) -> Done:
    load = end.load
    done = Done("", load=load, warnings=end.warnings, error=end.error)
    found = load.capacity
    if isinstance(found, CapacityResult):
        done.key = "step.capacity" if found.limited_by == "target" else "step.capacity_at_least"
        done.params = {"rps": found.capacity_rps}
    elif load.sweep:
        done.key, done.params = _knee(load.sweep)
    else:
        timed = "step.load_with_failures" if load.failed else "step.load"
        done.key = timed if load.p95_ms is not None else "step.load_one_way"
        done.params = {"sent": load.sent, "rps": round(load.offered_rps or 0, 1)}
        done.params |= {"p95_ms": load.p95_ms, "failed": load.failed, "missed": load.missed}
    return done


def _knee(sweep: SweepResult) -> tuple[str, dict[str, Any]]:
    for row in sweep.levels:
        if row.level == sweep.knee:
            figures = {"ok_rps": round(row.ok_rps, 1), "p95_ms": row.p95_ms}
            return "step.knee", {"of": sweep.of, "knee": sweep.knee, **figures}
    return f"step.no_knee.{sweep.no_knee}", {}


def _plan(written: nodes.Send | nodes.Journey, step: Step) -> LoadPlan:
    task, rendered = step.run.task, step.render(written)
    assert rendered.load
    is_rendered_later = isinstance(written, nodes.Journey) or rendered.load.vary
    plan = LoadPlan(
        node=replace(written if is_rendered_later else rendered, load=None),
        load=rendered.load,
        seed=task.seed,
        target="",
        secrets=task.secrets,
        keeps_cookies=task.experiment.cookies,
    )
    if is_rendered_later:
        plan.params, plan.variables = task.params, step.branch.variables
        plan.run_id = step.run.job.id
    if type(rendered) in PLANNERS:
        PLANNERS[type(rendered)](rendered, plan, step)
    plan.target = cut(without_login(_target(plan, step).strip()))
    return plan


def _target(plan: LoadPlan, step: Step) -> str:
    """The load's target. What varies stays unrendered, so that two runs have the same one."""
    node: nodes.Node | None = plan.connection or plan.node
    if isinstance(node, nodes.Journey) and node.script:
        return base_url_of(node.request, step.scope) or node.script.path
    if isinstance(node, nodes.Journey):
        senders = (each for _, each in nested_steps(node))
        node = next((each for each in senders if isinstance(each, nodes.Send | WsConnect)), None)
    if node is not None and (plan.is_journey or (plan.load.vary and not plan.connection)):
        node = with_steady_values(node, step.scope)
    if isinstance(node, WsConnect):
        return node.url
    return node.shown_target() if isinstance(node, nodes.Send) else ""
