"""Starting the session, and asking it: one line of JSON each way over a private socket."""

import fcntl
import json
import os
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import chdir, suppress
from pathlib import Path
from shutil import which
from typing import Any, Literal

from msgspec import Struct, convert
from msgspec.structs import asdict

from signallab.errors import LabError
from signallab.problems import Problem

_SOCKET = "session.sock"


class ProbeQuestion(Struct):
    """What a `probe` command asks of the background session."""

    verb: Literal["tools", "call", "logs", "noise", "stop"]
    params: dict[str, Any] = {}


class ProbeReply(Struct):
    """The session's answer: a value, or an error."""

    value: Any = None
    error: Problem | None = None


def as_line(message: Any) -> bytes:
    """A message as a line of JSON. msgspec would refuse half a surrogate pair from a server."""
    return json.dumps(message, default=asdict).encode() + b"\n"


def start(command: Sequence[str]) -> None:
    """Start a session in place of any earlier one. It takes calls as soon as this returns."""
    if not which(command[0]):
        raise LabError("probe.not_started", command=command[0])
    folder = _private_folder()
    with (folder / "lock").open("w") as lock, socket.socket(socket.AF_UNIX) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Of two starts at once, the second stops the first.
        with suppress(LabError):
            ask(ProbeQuestion("stop"))
        (folder / _SOCKET).unlink(missing_ok=True)
        with chdir(folder):  # A socket's path holds about 100 bytes, whatever the folder's is.
            listener.bind(_SOCKET)
        listener.listen()
        subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.session", *command],
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            check=True,
        )


def ask(question: ProbeQuestion) -> Any:
    """Put a question to the session, and return its value or raise its error."""
    with socket.socket(socket.AF_UNIX) as session:
        try:
            with chdir(_private_folder()):
                session.connect(_SOCKET)
            session.sendall(as_line(question))
            with session.makefile("rb") as lines:
                line = lines.readline()
        except (FileNotFoundError, ConnectionError):
            line = b""
    if not line:
        raise LabError("probe.no_session")
    reply = convert(json.loads(line), ProbeReply)
    if reply.error:
        raise LabError(reply.error)
    return reply.value


def _private_folder() -> Path:
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir())
    folder = runtime / f"signallab-probe-{os.getuid()}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise LabError("file.unwritable", path=str(folder), detail=error.strerror) from None
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise LabError("probe.folder_unsafe", path=str(folder))
    return folder
