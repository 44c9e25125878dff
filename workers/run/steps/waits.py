"""Steps that wait for a message, and the sockets that they open before the run's first step."""

from typing import Any

from msgspec.structs import replace

from signallab.documents import nodes
from signallab.documents.fields import rendered
from signallab.errors import LabError, located
from signallab.network.addresses import parse_bind
from signallab.protocols.http.nodes import WaitHttp
from signallab.protocols.mqtt.nodes import WaitMqtt
from signallab.protocols.mqtt.parts import MqttConfig
from signallab.protocols.osc.nodes import WaitOsc
from signallab.protocols.udp.nodes import WaitUdp
from signallab.protocols.ws.nodes import WaitWs
from workers.engine.inbox import Inbox, Match, Received, Test, payload_test, summary
from workers.protocols.http.emulator.matching import RequestMatcher
from workers.protocols.osc.waiting import osc_test
from workers.protocols.ws import client as ws
from workers.run.context import Abandoned, Done, Run, Step, opens, performs
from workers.run.sockets import Sockets


@opens(WaitOsc, WaitUdp)
async def open_port(node: nodes.Wait, run: Run) -> None:
    """Listen before the first step, so that an early message is not lost."""
    assert isinstance(node, WaitOsc | WaitUdp)
    with located(field="bind"):
        if isinstance(node, WaitOsc) and node.transport != "udp":
            await run.shared(Sockets).open_osc_stream(node, parse_bind(node.bind))
        else:
            await run.shared(Sockets).open_udp(node, parse_bind(node.bind))


@opens(WaitHttp)
async def open_http(node: WaitHttp, run: Run) -> None:
    """Listen before the first step, so that an early request is not lost."""
    with located(field="bind"):
        await run.shared(Sockets).open_http(node, parse_bind(node.bind))


@opens(WaitMqtt)
async def subscribe(node: WaitMqtt, run: Run) -> None:
    """Subscribe before the first step, so that an early message is not lost."""
    # The pattern may need variables, which do not exist yet.
    node = rendered(replace(node, mode="any", pattern=""), run.scope(node))
    config = MqttConfig.of(node)
    with located(field=config.place):
        await run.shared(Sockets).subscribe(node, config, node.topic)


@performs(WaitOsc)
async def wait_osc(node: WaitOsc, step: Step) -> Done:
    """Wait for an OSC message whose address and arguments match the node's."""
    return await _wait(node, step, osc_test(node.address, node.args))


@performs(WaitUdp)
async def wait_udp(node: WaitUdp, step: Step) -> Done:
    """Wait for a datagram whose bytes match the node's pattern."""
    return await _wait(node, step, payload_test(node.mode, node.pattern))


@performs(WaitMqtt)
async def wait_mqtt(node: WaitMqtt, step: Step) -> Done:
    """Wait for a matching message. A retry first renews a lost subscription."""
    sockets = step.run.shared(Sockets)
    subscription = sockets.subscriptions[sockets.inboxes[node.id]]
    # The first attempt must fail, so that the user learns that messages may be missing.
    if step.has_retried:
        await subscription.renew()
    if node.retained:
        subscription.ask_for_retained()
    return await _wait(node, step, ws.message_test(node.mode, node.pattern))


@performs(WaitWs)
async def wait_ws(node: WaitWs, step: Step) -> Done:
    """Wait for a matching message on a WebSocket that an earlier step opened."""
    inbox = step.run.shared(Sockets).websocket(node.connection).inbox
    return await _wait(node, step, ws.message_test(node.mode, node.pattern), inbox)


@performs(WaitHttp)
async def wait_http(node: WaitHttp, step: Step) -> Done:
    """Wait for a request with the node's method, path and conditions."""
    matcher = RequestMatcher(node.method, node.path, node.when)

    def test(received: Received) -> Match | None:
        params = matcher.match(received.facts)
        return None if params is None else Match(received.facts | {"params": params})

    return await _wait(node, step, test)


async def receive(
    step: Step, test: Test, timeout_ms: int, variable: str, inbox: Inbox | None = None
) -> dict[str, Any]:
    """Keep the first match since the branch's latest action or the start, and give its facts."""
    run = step.run
    inbox = inbox or run.shared(Sockets).inboxes[step.node.id]
    from_start = isinstance(step.node, nodes.Wait) and step.node.since == "start"
    try:
        value = await inbox.take(
            test, 0 if from_start else step.branch.since, timeout_ms, unless=run.failing
        )
    except LabError:
        if run.failure:
            raise Abandoned from None
        raise
    step.keep(variable, value)
    return {
        "message": summary(value),
        "peer": value["from"],
        "ms": value["ms"],
        "dropped": inbox.dropped,
    }


async def _wait(node: nodes.Wait, step: Step, test: Test, inbox: Inbox | None = None) -> Done:
    try:
        facts = await receive(step, test, node.timeout_ms, node.variable, inbox)
    except LabError as error:
        if error.code == "wait.timeout" and step.is_wired("timeout"):
            return Done("wait.timeout", error.problem.params, "timeout")
        raise
    return Done("step.received", facts)
