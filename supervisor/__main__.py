"""`python -m supervisor FOLDER OPTIONS`: started by a front, which holds its stdin."""

import atexit
import shutil
import sys


def main(folder: str, options: str) -> None:
    # Registered before multiprocessing is imported, so that it runs after that one's clean-up.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)

    from supervisor.forkserver import start_forkserver

    start_forkserver(folder)  # First, so that its imports and ours run side by side.

    from signallab.startup import loading_for_good

    with loading_for_good():
        from supervisor.server import run

    run(folder, options)


main(*sys.argv[1:])
