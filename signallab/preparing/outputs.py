"""A run's `out` as a person gives it, made ready for the engine."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from signallab.commands.outputs import Out
from signallab.errors import LabError
from signallab.exporting.destinations import check_export
from signallab.runtime.confinement import is_confined

#: In the engine's process, these would stand for its own descriptors.
_OWN_STREAM = re.compile(r"/dev/(std(in|out|err)|tty|fd/.*)|/proc/.*")


def with_checked_file(out: Out) -> Out:
    """Refuse a file that the run must not write, and give the engine its whole path."""
    if not out.requests:
        return out
    if is_confined():
        raise LabError("out.on_host", field=("out", "requests"))
    check_export(out.requests, replace=out.replace)
    whole = Path(out.requests).expanduser().absolute()
    if _OWN_STREAM.fullmatch(os.path.normpath(whole)):
        raise LabError("out.own_stream", path=out.requests)
    return replace(out, requests=str(whole.resolve() if whole.is_symlink() else whole))
