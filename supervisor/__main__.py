"""`python -m supervisor FIRST_WORKER FOLDER`: started by a front, which holds its stdin.

The first line on stdin has the engine's options, so a front can start us before it knows them.
"""

import os
import shutil
import sys
import traceback

from signallab.runtime.startup import loading_for_good


def main(first_worker: str, folder: str) -> None:
    """Fork the forkserver while this process is still small, then serve the front's commands."""
    # The front learns of our exit by the end of our stdout, so nothing may write to it.
    exit_pipe = os.dup(1)
    nothing = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nothing, 1)
    os.close(nothing)
    with loading_for_good():
        from supervisor.forkserver import fork_the_forkserver

        # The forkserver inherits what has been imported so far, and nothing else runs yet.
        forkserver = fork_the_forkserver(first_worker, withheld=exit_pipe)
        from supervisor.server import run

    run(folder, forkserver)


status = 0
try:
    main(*sys.argv[1:])
except Exception:
    traceback.print_exc()
    status = 1
shutil.rmtree(sys.argv[-1], ignore_errors=True)
# Every report is written by now. A normal exit would wait for threads whose results nobody wants.
os._exit(status)
