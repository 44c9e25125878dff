"""A single OSC message or bundle."""

from msgspec.structs import asdict

from signallab.errors import LabError
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.osc.nodes import Osc
from signallab.settings import EngineOptions
from workers.engine.once import send_once, without_place
from workers.protocols.udp.channel import Sent


async def send(command: OscSend, options: EngineOptions) -> int:
    """Send from a new socket, and return the packet's size."""
    if faults := list(command.faults()):
        raise LabError(faults)
    sent, failure = await send_once(Osc(id="", **asdict(command)), options)
    if failure:
        raise LabError(without_place(failure, "target"))
    assert isinstance(sent, Sent)
    return sent.length


SENDS = {OscSend: send}
