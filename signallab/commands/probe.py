"""The services of the probe's crasher fixture."""

from typing import Annotated

from signallab.command_types import JobStart
from signallab.documents.fields import about

CrashDelay = Annotated[float, about(ge=0, le=3600)]


class CrasherStart(JobStart):
    """Start an HTTP service on loopback that exits 7 after a delay. The job's params have url."""

    worker = "workers.crasher"
    kind = "crasher"

    delay_seconds: CrashDelay = 30
    doomed: Annotated[bool, about("exit before it is ready")] = False

    def label(self) -> str:
        return "doomed" if self.doomed else "crasher"
