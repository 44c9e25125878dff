"""HTTP in a run, besides requests: the wait for one, and the cookies that a load takes along."""

from typing import Any

from msgspec.structs import asdict

from signallab.commands.emulators import EmulatorStart
from signallab.commands.loads import LoadPlan
from signallab.errors import located
from signallab.network.addresses import parse_bind
from signallab.protocols.http.conditions import RouteCondition
from signallab.protocols.http.emulator import HttpEmulator, Response
from signallab.protocols.http.nodes import Http, WaitHttp
from workers.engine.inbox import Match, Received
from workers.protocols.http.emulator.matching import RequestMatcher
from workers.protocols.http.plan import prepare
from workers.run.context import PLANNERS, Done, RunContext, Step, opens, performs
from workers.run.sockets import Sockets
from workers.run.steps.waits import wait


@opens(WaitHttp)
async def listen(node: WaitHttp, run: RunContext) -> None:
    """Listen before the first step, through an emulator that is started if none is there."""
    sockets = run.shared(Sockets)
    with located(field="bind"):
        bind = parse_bind(node.bind)
        if inbox := await sockets.inbox_at(node, bind, "http", "http"):
            own = HttpEmulator(bind=str(bind), fallback=Response(status=204))
            emulator = await run.job.call(EmulatorStart(own, source=node.id))
            await sockets.watch(emulator.id, inbox)


@performs(WaitHttp)
async def wait_http(node: WaitHttp, step: Step) -> Done:
    """Wait for a request with the node's method, path and conditions."""
    when = [RouteCondition(**asdict(each)) for each in node.when]
    matcher = RequestMatcher(node.method, node.path, when)

    def test(received: Received) -> Match | None:
        params = matcher.match(received.facts)
        return None if params is None else Match(received.facts | {"params": params})

    return await wait(node, step, test)


def add_cookies(node: Any, plan: LoadPlan, step: Step) -> None:
    """Give a load the run's cookies for the URL of its node's `request`."""
    request = prepare(node.request)
    plan.cookie = step.run.cookies.header(request.site(), request.target).decode()


PLANNERS[Http] = add_cookies
