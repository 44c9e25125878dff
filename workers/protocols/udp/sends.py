"""A single datagram, to one target or several."""

from signallab.documents.field_rules import MAX_DATAGRAM
from signallab.errors import LabError
from signallab.protocols.udp.commands import BroadcastResult, BroadcastSend
from signallab.protocols.udp.nodes import Udp
from signallab.settings import EngineOptions
from signallab.text import cut
from signallab.wording import wording
from workers.engine.once import send_once, without_place
from workers.protocols.udp.channel import Sent


async def send(command: BroadcastSend, options: EngineOptions) -> BroadcastResult:
    """Send to every target. Failures are counted, and raised only if no target was reached."""
    config = command.config
    data = config.payload.data()
    if len(data) > MAX_DATAGRAM:
        raise LabError("node.too_long", field="payload", max=MAX_DATAGRAM, size=len(data))
    node = Udp(id="", target=config.target, hex=data.hex(), multicast=config.multicast)
    sent, failure = await send_once(node, options)
    if not isinstance(sent, Sent) or len(sent.failures) == len(sent.targets):
        assert failure
        raise LabError(without_place(failure, "target"))
    reached = [str(each) for at, each in enumerate(sent.targets) if at not in sent.failures]
    summary = wording().text("step.sent", count=len(data), target=cut(", ".join(reached)))
    if failure:
        summary += f"; {LabError(without_place(failure, 'target'))}"
    return BroadcastResult(
        targets=len(sent.targets),
        packets=len(reached),
        bytes=len(data) * len(reached),
        errors=len(sent.failures),
        resolved=list(map(str, sent.targets)),
        summary=summary,
    )


SENDS = {BroadcastSend: send}
