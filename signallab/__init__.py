"""A network test lab: experiments, load, emulators and impairment relays.

`__all__` is the public Python API. Its names load at first use, since every process of ours
imports this package and most need little of it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from signallab.runtime import accelerator
from signallab.version import __version__

accelerator.install()

if TYPE_CHECKING:
    from signallab.command_types import Job
    from signallab.errors import LabError
    from signallab.lab import Lab, RunningEmulator, RunningRelay
    from signallab.lab.warning import LabWarning
    from signallab.problems import Problem
    from signallab.results.comparisons import Comparison
    from signallab.results.loads import LoadResult
    from signallab.results.runs import Report, RunResult, RunSummary, StepEvent
    from signallab.scripts.user import (
        GrpcClient,
        HttpClient,
        MqttClient,
        Request,
        RequestFailed,
        Response,
        User,
        WebSocket,
        WsClient,
    )

__all__ = [
    "Comparison",
    "GrpcClient",
    "HttpClient",
    "Job",
    "Lab",
    "LabError",
    "LabWarning",
    "LoadResult",
    "MqttClient",
    "Problem",
    "Report",
    "Request",
    "RequestFailed",
    "Response",
    "RunResult",
    "RunSummary",
    "RunningEmulator",
    "RunningRelay",
    "StepEvent",
    "User",
    "WebSocket",
    "WsClient",
    "__version__",
]


#: The modules that hold the public names.
_HOMES = (
    "signallab.errors",
    "signallab.problems",
    "signallab.scripts.user",
    "signallab.command_types",
    "signallab.results.comparisons",
    "signallab.results.loads",
    "signallab.results.runs",
    "signallab.lab.warning",
    "signallab.lab",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = map(import_module, _HOMES)
    return next(getattr(home, name) for home in homes if hasattr(home, name))
