"""Reading what a relay captured."""

from typing import Annotated, Literal

from msgspec.structs import replace

from signallab.command_types import Command, JobQuery
from signallab.commands.relays import RelayState
from signallab.documents.fields import about
from signallab.documents.relays import Direction
from signallab.errors import LabError
from signallab.results.packets import Capture, Fate, Fault, Traffic

Decoding = Literal["auto", "http", "mqtt", "osc", "text", "hex"]
After = Annotated[int, about("only packets with a higher seq", ge=0)]
Limit = Annotated[int, about(ge=1, le=1000)]


class TrafficRead(Command[Traffic]):
    """A page of a running or ended relay's capture, filtered, decoded and masked."""

    read_only = True

    job_id: int
    after: After = 0
    limit: Limit = 100
    newest: Annotated[bool, about("the last packets that match, not the first")] = False
    decode: Decoding = "auto"
    direction: Direction | None = None
    fate: Literal[Fate, Fault] | None = None
    connection: int | None = None
    contains: Annotated[str, about("text in the packet or its messages", max_length=1000)] = ""
    before: Annotated[int, about("only packets with a lower seq", ge=1)] | None = None
    search: Annotated[str, about("as contains, but in any case", max_length=1000)] = ""
    marks: Annotated[
        list[str], about("fates, faults, events and directions that satisfy search", max_length=32)
    ] = []


class TrafficPackets(Command[Capture]):
    """A relay's captured packets as masked bytes, from which a front writes pcap."""

    read_only = True

    job_id: int
    after: After = 0


class TrafficDump(JobQuery[Capture]):
    """The packets after `after`, unmasked. Only the supervisor asks this."""

    public = False
    kind = "netsim"
    last_state = RelayState

    after: int = 0
    #: Also the earlier packets of their TCP connections, where a message or a secret may begin.
    with_earlier: bool = False

    def answer_from(self, state: RelayState) -> Capture:
        capture = state.capture
        if capture is None:
            raise LabError("traffic.not_captured", job_id=self.job_id)
        packets = capture.packets[max(self.after - capture.evicted, 0) :]
        connections = {packet.connection for packet in packets}
        if self.with_earlier and capture.protocol == "tcp":
            packets = [packet for packet in capture.packets if packet.connection in connections]
        openings = {number: capture.openings[number] for number in connections}
        return replace(capture, packets=packets, openings=openings)
