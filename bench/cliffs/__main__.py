"""Serve the journeys that the suite `cliffs` has saved in a folder, to profile them by hand."""

import argparse
import signal
from contextlib import suppress
from pathlib import Path

from bench.cliffs.features import SECRETS
from bench.cliffs.site import site


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cliffs", description=__doc__)
    parser.add_argument("folder", type=Path, help="such as bench/results/cliffs-1")
    folder = parser.parse_args().folder
    if not folder.is_dir():
        parser.error(f"{folder} is no folder; `python -m bench cliffs` makes one")
    secrets = " ".join(f"{name}={value}" for name, value in SECRETS.items())
    with site(folder) as servers, suppress(KeyboardInterrupt):
        print(f"{secrets} signallab run {folder}/journey-NNN.json -p port=PORT")
        print(f"  with TLS:           {servers.secure.server.port}")
        print(f"  HTTP/1.1, no TLS:   {servers.plain.server.port}")
        print(f"  HTTP/2, no TLS:     {servers.prior_knowledge.server.port}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
