"""Nodes that start and steer a run's emulators and relays."""

from typing import Annotated, Literal

from msgspec import field

from signallab.documents import field_rules
from signallab.documents.emulators import DownFault
from signallab.documents.fields import about
from signallab.documents.messages import Name
from signallab.documents.nodes import Node, NodeId
from signallab.documents.relays import Impairments, RelayProfile
from signallab.experiments.emulators import Emulator


class EmulatorNode(Node, tag="emulator"):
    """Plays an API or a device for the whole run. The step passes at once."""

    example = {
        "emulator": {
            "protocol": "http",
            "bind": "127.0.0.1:8080",
            "routes": [{"path": "/users/:id", "responses": [{"body": "{{request.params.id}}"}]}],
        }
    }

    emulator: Emulator
    variable: Annotated[Name, about("keeps its url, address, host, port: for port 0")] | None = None

    def sets(self, port: str) -> tuple[str, ...]:
        return (self.variable,) if self.variable else ()


class EmulatorState(Node):
    """Takes one of the run's emulators down, or brings it up."""

    example = {"emulator": "api", "down": True}

    emulator: Annotated[NodeId, about("an emulator node's id")]
    down: bool = True
    fault: DownFault = "unavailable"


class Impairment(Node):
    """Forwards `listen` to `target` for the whole run, degrading the traffic."""

    example = {"listen": "127.0.0.1:7000", "target": "127.0.0.1:7100", "profile": {"loss": 0.1}}

    listen: Annotated[str, about("IP:port", scope="params", rule=field_rules.bind, min_length=1)]
    target: Annotated[
        str, about("host:port", scope="params", rule=field_rules.target, min_length=1)
    ]
    protocol: Literal["udp", "tcp"] = "udp"
    profile: RelayProfile = field(default_factory=Impairments)
    capture: Annotated[bool, about("keep the latest traffic, for read_traffic")] = False


class ImpairmentChange(Node):
    """Gives one of the run's relays a new profile, which begins a new phase."""

    example = {"relay": "link", "profile": {"preset": "4g"}}

    relay: Annotated[NodeId, about("an impairment node's id")]
    profile: RelayProfile = field(default_factory=Impairments)


class ImpairmentCut(Node):
    """Cuts the open connections of one of the run's TCP relays, idle ones too."""

    example = {"relay": "link"}

    relay: Annotated[NodeId, about("an impairment node's id")]
