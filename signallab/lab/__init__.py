"""The Python API: a blocking layer over the client, for scripts and test suites."""

from signallab.lab.emulators import EmulatorMethods, RunningEmulator
from signallab.lab.gate import GateMethods
from signallab.lab.importing import ImportMethods
from signallab.lab.loads import LoadMethods
from signallab.lab.relays import RelayMethods, RunningRelay
from signallab.lab.runs import RunMethods
from signallab.lab.sends import SendMethods

__all__ = ["Lab", "RunningEmulator", "RunningRelay"]


class Lab(
    LoadMethods, EmulatorMethods, RelayMethods, RunMethods, SendMethods, ImportMethods, GateMethods
):
    """An engine of its own, which ends with `close`; or with `server`, a lab host's.

    Whatever is refused raises LabError. A run that fails is a result, with `passed` false.
    """
