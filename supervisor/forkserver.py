"""The warm process that workers are forked from. It is started first: import little here."""

import importlib
import multiprocessing
import os
import resource
import tempfile
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path
from typing import Any

CONTEXT = multiprocessing.get_context("forkserver")

_RUNTIME = "workers.runtime"
_MOST_DESCRIPTORS = 2**20


def start_forkserver(folder: str) -> None:
    """Start it before any loop or ZeroMQ context exists, with its socket in our private folder."""
    _raise_descriptor_limit()
    tempfile.tempdir = folder
    CONTEXT.set_forkserver_preload([__name__, _RUNTIME, "workers.preload"])
    # It must not hold our stdin, which is the front's lifeline.
    lifeline = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    forkserver.ensure_running()
    os.dup2(lifeline, 0, inheritable=False)
    os.close(lifeline)


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
    for wanted in (most, min(most, 10_240)):  # macOS refuses more than its own maximum.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            return


def enter(*arguments: Any) -> None:
    """Where every worker begins."""
    importlib.import_module(_RUNTIME).main(*arguments)
