"""Starting the supervisor's process. It imports little, so that a command can do so first."""

import atexit
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress

#: A socket's path may have 103 bytes on macOS, and we add 26 to that of the temporary folder.
_LONGEST_TMPDIR = 77
#: numpy would otherwise start threads in the forkserver.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
#: glibc would otherwise move ever larger blocks to its heap. A big table that is rebuilt again and
#: again, such as that of an emulator's items, would then leave holes there, and memory would grow.
_STEADY_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(4 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(8 * 2**20)}


class SupervisorProcess:
    """A supervisor in its private folder. It waits for a line of options on its stdin."""

    def __init__(self, first_worker: str = "") -> None:
        """`first_worker` is a module that its forkserver imports at once."""
        short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TMPDIR
        self.folder = tempfile.mkdtemp(prefix="signallab-", dir=None if short else "/tmp")
        try:
            # Its stdin is the lifeline: it stops at end-of-file, so also if we are killed.
            # Its own session keeps Ctrl+C in a terminal from reaching it before we do.
            self.process = subprocess.Popen(
                (sys.executable, "-P", "-m", "supervisor", first_worker, self.folder),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=_STEADY_HEAP | os.environ | _ONE_THREAD,
                start_new_session=True,
            )
        except OSError:
            os.rmdir(self.folder)  # noqa: PTH106  (pathlib is slow to import.)
            raise

    def signal(self, number: signal.Signals) -> None:
        """Signal the supervisor and its forkserver. Each worker has a group of its own."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)

    def remove(self) -> int:
        """Kill it unless it has ended, clear up after it, and give its exit status."""
        self.signal(signal.SIGKILL)
        with suppress(BrokenPipeError), self.process:  # This closes its pipes, and waits for it.
            pass
        shutil.rmtree(self.folder, ignore_errors=True)
        return self.process.wait()


_early: list[SupervisorProcess] = []


def launch_early(first_worker: str) -> None:
    """Start a supervisor now, so that its imports run beside ours, for `launch` to hand out."""
    with suppress(OSError):  # `launch` will meet the error again, and report it.
        _early.append(SupervisorProcess(first_worker))
        atexit.register(_remove_unused)


def launch() -> SupervisorProcess:
    """The supervisor that was started early, or else a new one."""
    return _early.pop() if _early else SupervisorProcess()


def _remove_unused() -> None:
    while _early:
        _early.pop().remove()
