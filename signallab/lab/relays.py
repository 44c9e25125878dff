"""`Lab`'s impairment relays."""

from typing import Literal

from signallab.commands.relays import NetsimRead, NetsimSetProfile, NetsimStart
from signallab.lab.core import Document, LabCore, RunningService
from signallab.results.services import RelayRecord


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
    ) -> "RunningRelay":
        """Forward `listen` to `target`, impaired by a profile or by a preset's name."""
        config = {"listen": listen, "target": target, "protocol": protocol}
        job = self._ask(NetsimStart, config=config | {"profile": profile, "seed": seed})
        return RunningRelay(self, job)


class RunningRelay(RunningService):
    """A relay that `Lab.start_relay` started."""

    def set_profile(self, profile: Document | str) -> None:
        """Begin a new phase. It applies to open connections too."""
        self._lab._ask(NetsimSetProfile, jobId=self.job.id, profile=profile)

    def read(self) -> RelayRecord:
        """Its counts and phases."""
        return self._lab._ask(NetsimRead, jobId=self.job.id)
