"""Starting, reading and steering impairment relays."""

from typing import Annotated, Literal

from msgspec import field

from signallab.commands.base import Event, JobQuery, JobStart
from signallab.documents import forms
from signallab.documents.fields import Part, about
from signallab.documents.messages import Bind, Seed
from signallab.documents.relays import Impairments, RelayProfile
from signallab.results.services import RelayRecord


class RelayConfig(Part):
    listen: Bind
    target: Annotated[str, about("host:port", form=forms.target)]
    profile: RelayProfile = field(default_factory=Impairments)
    seed: Seed | None = None
    protocol: Literal["udp", "tcp"] = "udp"


class NetsimStart(JobStart):
    """Start a relay. The job's params have protocol, local, target and seed."""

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


class NetsimRead(JobQuery[RelayRecord]):
    """A relay's counts and phases."""

    read_only = True
    kind = "netsim"


class RelayTotals(Event):
    """From a relay's worker, now and then and when it stops: its entry in a run's report."""

    record: RelayRecord
