"""Steps that send."""

from http.cookiejar import CookieJar

from signallab.addresses import Address, parse_bind, parse_host
from signallab.commands.sends import MqttConfig, WsConfig
from signallab.documents import nodes
from signallab.errors import LabError, located
from signallab.text import cut, from_hex
from workers.protocols import http, osc, tcp, udp, ws
from workers.protocols.inbox import osc_test, payload_test
from workers.run.context import Done, Run, Step, opens, performs
from workers.run.sockets import Sockets
from workers.run.steps.waits import receive


def cookies(run: Run) -> CookieJar:
    """For `run.shared`. The jar stays empty if the document keeps no cookies."""
    return http.cookie_jar(keeps=run.task.experiment.cookies)


def _act(step: Step) -> None:
    step.run.shared(Sockets).catch_up()
    step.act()


@performs(nodes.Http)
async def send_http(node: nodes.Http, step: Step) -> Done:
    run, request = step.run, node.request
    _act(step)
    with located(field=("request", "url")):
        response = await http.exchange(
            request, run.job.options, run.shared(cookies), run.task.secrets.values()
        )
        if response.problem:
            raise LabError(response.problem)
    step.branch.response = response
    facts = {"status": response.status, "ms": response.latency_ms}
    return Done("step.http", {"method": request.method, "url": cut(request.url), **facts})


@opens(nodes.Osc, nodes.Udp)
async def open_reply_port(node: nodes.Send, run: Run) -> None:
    if isinstance(node, nodes.Osc | nodes.Udp) and node.reply and not node.load:
        with located(field=("reply", "bind")):
            await run.shared(Sockets).open_udp(node, parse_bind(node.reply.bind))


@performs(nodes.Osc)
async def send_osc(node: nodes.Osc, step: Step) -> Done:
    target = await _send_datagram(node, osc.encode(node.address, node.args), step)
    if reply := node.reply:
        test = osc_test(reply.address, reply.args)
        return Done("step.received", await receive(step, test, reply.timeout_ms, reply.variable))
    return Done("step.osc", {"address": cut(node.address), "target": target})


@performs(nodes.Udp)
async def send_udp(node: nodes.Udp, step: Step) -> Done:
    data = from_hex(node.hex) if node.hex else node.text.encode()
    target = await _send_datagram(node, data, step)
    if reply := node.reply:
        test = payload_test(reply.mode, reply.pattern)
        return Done("step.received", await receive(step, test, reply.timeout_ms, reply.variable))
    return Done("step.sent", {"count": len(data), "target": target})


async def _send_datagram(node: nodes.Osc | nodes.Udp, data: bytes, step: Step) -> str:
    """Send to each of the node's targets, and name them."""
    sockets, bind = step.run.shared(Sockets), node.reply and parse_bind(node.reply.bind)
    with located(field="target"):
        targets = await udp.resolve_targets(node.target, step.run.job.options)
        _act(step)
        for target in targets:
            await udp.send(data, target, sockets.reply_socket(node, bind, target) if bind else None)
    return cut(", ".join(map(str, targets)))


@performs(nodes.Tcp)
async def send_tcp(node: nodes.Tcp, step: Step) -> Done:
    target, data = Address(parse_host(node.host), node.port), node.payload.encode()
    _act(step)
    with located(field="host"):
        answer = await tcp.exchange(target, data, node.timeout_ms, step.run.job.options)
    if node.variable:
        step.keep(node.variable, answer)
    facts = {"count": len(data), "target": str(target)}
    if answer["bytes"]:
        return Done("step.tcp", facts | {"answer": cut(answer["text"])})
    return Done("step.sent", facts)


@opens(nodes.Mqtt)
async def load_mqtt(_: nodes.Mqtt, __: Run) -> None:
    """Before the first step, so that the import does not stall one that is being timed."""
    import workers.protocols.mqtt  # noqa: F401


@performs(nodes.Mqtt)
async def send_mqtt(node: nodes.Mqtt, step: Step) -> Done:
    from workers.protocols import mqtt

    config = MqttConfig(node.host, node.port, username=node.username, password=node.password)
    data, options = node.payload.encode(), step.run.job.options
    _act(step)
    with located(field="host"):
        await mqtt.publish_once(config, node.topic, data, node.qos, node.retain, options)
    facts = {"count": len(data), "topic": cut(node.topic), "qos": node.qos}
    return Done("step.mqtt", facts | {"target": str(mqtt.broker_of(config))})


@performs(nodes.WsConnect)
async def ws_connect(node: nodes.WsConnect, step: Step) -> Done:
    run, websockets = step.run, step.run.shared(Sockets).websockets
    if earlier := websockets.pop(node.id, None):
        await earlier.close()
    config = WsConfig(node.url, node.headers, node.protocols, node.timeout_ms)
    _act(step)
    with located(field="url"):
        connection, handshake = await ws.connect(
            config, run.job.options, secrets=run.task.secrets.values()
        )
    websockets[node.id] = ws.WebSocket(connection, handshake, run.job.tasks)
    return Done("step.ws_connected", {"url": cut(handshake.url), "ms": handshake.ms})


@performs(nodes.WsSend)
async def ws_send(node: nodes.WsSend, step: Step) -> Done:
    socket = step.run.shared(Sockets).websocket(node.connection)
    _act(step)
    with located(field="connection"):
        size = await socket.send(from_hex(node.text) if node.binary else node.text)
    return Done("step.sent", {"count": size, "target": socket.inbox.source})


@performs(nodes.WsClose)
async def ws_close(node: nodes.WsClose, step: Step) -> Done:
    socket = step.run.shared(Sockets).websocket(node.connection)
    closed = await socket.close(node.code, node.reason)
    facts = {"url": socket.inbox.source, "close_code": closed.code, "by": closed.by}
    return Done("step.ws_closed", facts, warnings=[closed.error] if closed.error else [])
