"""The step of a sending node that has a `load`. The supervisor runs it; this waits for it."""

import asyncio
from typing import cast
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from signallab.addresses import Address
from signallab.commands.base import Event
from signallab.commands.loads import Loadable, LoadEnd, LoadPlan, LoadProgress, LoadRun, Variation
from signallab.documents import nodes
from signallab.documents.messages import BasicAuth, Request
from signallab.errors import LabError, problem
from signallab.load.quick import without_login
from signallab.load.varying import generated_texts
from signallab.results.loads import CapacityResult
from signallab.tasks import Tasks
from signallab.text import cut
from workers.protocols import credentials, http
from workers.run.context import Abandoned, Done, Step
from workers.run.steps.sends import cookies


async def run_load(node: nodes.Send, step: Step) -> Done:
    """`node` is as it was written, so that `vary` can render it for each request."""
    command = LoadRun(_plan(cast(Loadable, node), step))

    def report(event: Event) -> None:
        if not isinstance(event, LoadProgress):
            return
        found = event.load.capacity
        if isinstance(found, CapacityResult) and found.capacity_rps:
            step.report(
                "load", "step.capacity_at_least", {"rps": found.capacity_rps}, load=event.load
            )
        else:
            step.report("load", "step.load_so_far", {"sent": event.load.sent}, load=event.load)

    async def measure() -> LoadEnd | LabError:
        try:
            return await step.run.job.call(command, report)
        except LabError as error:
            return error

    step.act()
    async with Tasks() as tasks:
        measuring = tasks.start("load", measure())
        failing = tasks.start("failing", step.run.failing.wait())
        await asyncio.wait((measuring, failing), return_when=asyncio.FIRST_COMPLETED)
        if not measuring.done():
            raise Abandoned
    if isinstance(end := measuring.result(), LabError):
        raise end
    if not command.plan.load.vary and (paths := list(generated_texts(replace(node, load=None)))):
        end.warnings.append(problem("load.not_varied", field=paths[0]))
    return _done(end)


def _done(end: LoadEnd) -> Done:
    load = end.load
    done = Done("", load=load, warnings=end.warnings, error=end.error)
    if isinstance(found := load.capacity, CapacityResult):
        done.key = "step.capacity" if found.limited_by == "target" else "step.capacity_at_least"
        done.params = {"rps": found.capacity_rps}
    else:
        timed = "step.load_with_failures" if load.failed else "step.load"
        done.key = timed if load.p95_ms is not None else "step.load_one_way"
        done.params = {"sent": load.sent, "rps": round(load.rps, 1), "p95_ms": load.p95_ms}
        done.params |= {"failed": load.failed, "missed": load.missed}
    return done


def _plan(written: Loadable, step: Step) -> LoadPlan:
    task, node = step.run.task, step.render(written)
    assert node.load
    plan = LoadPlan(node=replace(node, load=None), load=node.load, seed=task.seed, target="")
    plan.secrets = task.secrets
    if node.load.vary:
        plan.variation = Variation(
            replace(written, load=None),
            task.params,
            step.branch.variables,
            step.run.job.id,
        )
    match node:
        case nodes.Http(request=request):
            plan.headers = _run_headers(request, step)
            # A path that varies is shown as written, so that two runs have the same target.
            as_written = cast(nodes.Http, written).request.url
            same_host = as_written.split("/")[:3] == request.url.split("/")[:3]
            plan.target = as_written if node.load.vary and same_host else request.url
        case nodes.WsSend():
            plan.connection = step.render(cast(nodes.WsConnect, step.run.nodes[node.connection]))
            plan.target = plan.connection.url
        case nodes.Udp():
            plan.target = f"udp://{node.target}"
        case nodes.Osc():
            plan.target = f"osc://{node.target}{node.address}"
        case nodes.Tcp():
            plan.target = f"tcp://{Address(node.host, node.port)}"
        case nodes.Mqtt():
            plan.target = f"mqtt://{Address(node.host, node.port)}/{node.topic}"
    plan.target = cut(without_login(plan.target.strip()))
    return plan


def _run_headers(request: Request, step: Step) -> list[tuple[str, str]]:
    """The run's cookies, and a login that is written in the URL."""
    url = urlsplit(request.url.strip())
    login = BasicAuth(unquote(url.username or ""), unquote(url.password or ""))
    headers = {
        "Cookie": http.cookie_header(step.run.shared(cookies), request.url),
        "Authorization": credentials.authorization(login) if "@" in url.netloc else None,
    }
    return [(name, value) for name, value in headers.items() if value]
