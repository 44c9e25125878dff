"""The step that writes to a TCP server."""

from signallab.addresses import Address, parse_host
from signallab.documents import nodes
from signallab.errors import located
from signallab.text import cut
from workers.protocols import tcp
from workers.run.context import Done, Step, performs
from workers.run.steps.sends.base import begin_action


@performs(nodes.Tcp)
async def send_tcp(node: nodes.Tcp, step: Step) -> Done:
    target, data = Address(parse_host(node.host), node.port), node.payload.encode()
    begin_action(step)
    with located(field="host"):
        answer = await tcp.exchange(target, data, node.timeout_ms, step.run.job.options)
    if node.variable:
        step.keep(node.variable, answer)
    facts = {"count": len(data), "target": str(target)}
    if answer["bytes"]:
        return Done("step.tcp", facts | {"answer": cut(answer["text"])})
    return Done("step.sent", facts)
