"""Starting, reading and steering impairment relays."""

from typing import Annotated, Literal

from msgspec import Struct, field

from signallab.command_types import JobQuery, JobStart
from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.messages import Bind, Seed
from signallab.documents.relays import Impairments, RelayProfile
from signallab.results.events import Event
from signallab.results.packets import Capture
from signallab.results.services import RelayRecord


class RelayConfig(Part):
    """Where a relay listens, where it forwards to, and how it impairs the traffic."""

    listen: Bind
    target: Annotated[str, about("host:port", rule=field_rules.target)]
    profile: RelayProfile = field(default_factory=Impairments)
    seed: Seed | None = None
    protocol: Literal["udp", "tcp"] = "udp"
    capture: Annotated[bool, about("keep the latest traffic, for traffic_read")] = False


class NetsimStart(JobStart):
    """Start a relay. The job's params have protocol, local, target, seed and capture."""

    worker = "workers.relays.job"
    kind = "netsim"

    config: RelayConfig
    source: Annotated[str, about("the node that it came from")] = ""

    def label(self) -> str:
        return f"{self.config.listen} → {self.config.target}"


class NetsimSetProfile(JobQuery[None]):
    """Give a relay a new profile, which begins a new phase."""

    kind = "netsim"

    profile: RelayProfile


class NetsimCut(JobQuery[int]):
    """Cut a TCP relay's open connections, idle ones too. The reply is their number."""

    kind = "netsim"


class RelayState(Struct):
    """What can be read of a relay, also after it has ended."""

    record: RelayRecord
    capture: Capture | None


class NetsimRead(JobQuery[RelayRecord]):
    """A relay's counts and phases."""

    read_only = True
    kind = "netsim"
    last_state = RelayState

    def answer_from(self, state: RelayState) -> RelayRecord:
        return state.record


class RelayTotals(Event):
    """From a relay's worker, now and then and when it stops: its entry in a run's report."""

    record: RelayRecord
