"""`Lab`'s impairment relays."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from signallab.commands.relays import NetsimCut, NetsimRead, NetsimSetProfile, NetsimStart
from signallab.commands.traffic import Decoding, TrafficPackets, TrafficRead
from signallab.documents.relays import Direction
from signallab.lab.core import Document, LabCore, RunningService
from signallab.lab.warning import warn
from signallab.preparing.sources import checked
from signallab.problems import Problem
from signallab.results.packets import Fate, Fault, Traffic
from signallab.results.services import RelayRecord
from signallab.traffic.saving import save_capture


class RelayMethods(LabCore):
    """Starts relays."""

    def start_relay(
        self,
        listen: str,
        target: str,
        *,
        protocol: Literal["udp", "tcp"] = "udp",
        profile: Document | str | None = None,
        seed: int | None = None,
        capture: bool = False,
    ) -> "RunningRelay":
        """Forward `listen` to `target`, impaired by a profile or by a preset's name."""
        config = {"listen": listen, "target": target, "protocol": protocol, "capture": capture}
        start = checked(NetsimStart, config=config | {"profile": profile, "seed": seed})
        warnings = warn(start.config.profile.warnings(start.config.protocol))
        return RunningRelay(self, self._client.call(start), warnings)


@dataclass(frozen=True)
class RunningRelay(RunningService):
    """A relay that `Lab.start_relay` started. It can still be read after it has stopped."""

    #: What its first profile would not do. Each was also issued as a LabWarning.
    warnings: list[Problem] = field(default_factory=list)

    def set_profile(self, profile: Document | str) -> list[Problem]:
        """Begin a new phase, and return its warnings. It applies to open connections too."""
        command = checked(NetsimSetProfile, jobId=self.job.id, profile=profile)
        warnings = warn(command.profile.warnings(self.job.params["protocol"]))
        self._lab._client.call(command)
        return warnings

    def cut(self) -> int:
        """Cut the open TCP connections now, and return their number."""
        return self._lab._ask(NetsimCut, jobId=self.job.id)

    def read(self) -> RelayRecord:
        """Its counts and phases."""
        return self._lab._ask(NetsimRead, jobId=self.job.id)

    def traffic(
        self,
        *,
        after: int = 0,
        limit: int = 100,
        newest: bool = False,
        decode: Decoding = "auto",
        direction: Direction | None = None,
        fate: Fate | Fault | None = None,
        connection: int | None = None,
        contains: str = "",
    ) -> Traffic:
        """A page of its capture."""
        paging = {"after": after, "limit": limit, "newest": newest, "decode": decode}
        filters = {"direction": direction, "fate": fate, "connection": connection}
        return self._lab._ask(
            TrafficRead, jobId=self.job.id, contains=contains, **paging, **filters
        )

    def save_capture(self, path: str | Path) -> None:
        """Write its capture as pcap, or as pcapng if the name ends so."""
        capture = self._lab._ask(TrafficPackets, jobId=self.job.id)
        warn(save_capture(path, capture).warnings())
