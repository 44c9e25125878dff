"""The options of an engine. They come from flags and the environment, never from a command."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, ValidationError, convert

from signallab.errors import LabError
from signallab.network.fence import parse_allowed

HEARTBEAT_S = 1.0
DEFAULT_MAX_JOBS = 256
DEFAULT_SECRETS_DIR = "/run/secrets/signallab"


class EngineOptions(Struct, frozen=True, kw_only=True):
    """What an engine is started with, and passes on to every worker."""

    data_dir: str
    secrets: Literal["files", "system"] = "files"
    secrets_dir: str = DEFAULT_SECRETS_DIR
    allow_targets: tuple[str, ...] = ()
    max_jobs: int = DEFAULT_MAX_JOBS
    ray: str | None = None
    #: How many reports stay in the data folder. None keeps them all.
    keep_runs: int | None = None
    #: Leave credentials in the steps that a run streams to its caller, and nowhere else.
    show_credentials: bool = False
    #: Whether a load may read another process's name, CPU and memory. A lab host must be told to.
    allow_watch: bool = True
    #: Whether documents may have scripts and hooks. `mcp` and `serve` must be told to.
    allow_code: bool = False
    #: Count job ids from the clock, so that none that an earlier engine gave out comes again.
    lasting_job_ids: bool = False
    #: How often each process shows that it is alive. Its other waits are counted in these.
    heartbeat_s: float = HEARTBEAT_S


def data_folder(given: str | Path | None = None) -> Path:
    """The folder of reports and libraries: as given, else the environment's, else the default."""
    chosen = given or os.environ.get("SIGNALLAB_DATA_DIR") or "~/Documents/SignalLab"
    return Path(chosen).expanduser().absolute()


def engine_options(
    *,
    data_dir: str | Path | None = None,
    secrets: Literal["files", "system"] | None = None,
    secrets_dir: str | Path | None = None,
    allow_targets: Sequence[str] = (),
    max_jobs: int = DEFAULT_MAX_JOBS,
    ray: str | None = None,
    allow_code: bool = False,
) -> EngineOptions:
    """Fill in what was not given from the environment, then from the defaults."""
    listed = " ".join(allow_targets) or os.environ.get("SIGNALLAB_ALLOW_TARGETS", "")
    allowed = tuple(re.findall(r"[^\s,;]+", listed))
    for entry in allowed:
        parse_allowed(entry)
    return EngineOptions(
        data_dir=str(data_folder(data_dir)),
        secrets=secrets or "files",
        secrets_dir=str(Path(secrets_dir or DEFAULT_SECRETS_DIR).expanduser().absolute()),
        allow_targets=allowed,
        max_jobs=max_jobs,
        ray=ray or os.environ.get("SIGNALLAB_RAY") or None,
        allow_code=allow_code,
        heartbeat_s=_heartbeat_s(),
    )


def _heartbeat_s() -> float:
    """Tests shorten it, and whoever holds a process in a debugger lengthens it."""
    name, least, most = "SIGNALLAB_HEARTBEAT_S", 0.05, 3600
    given = os.environ.get(name, "").strip() or HEARTBEAT_S
    try:
        seconds: float = convert(given, Annotated[float, Meta(ge=least, le=most)], strict=False)
    except ValidationError:
        raise LabError("node.range", field=name, min=least, max=most, value=given) from None
    return seconds
