"""Loads the hot modules from their compiled copies. Without those, the same source runs as Python.

A module is hot if a `.pxd` with its C types stands beside it. Installing compiles them all into
`signallab/_compiled`, with a checksum of each source. They call each other through C, so they are
used all together or not at all: after an edit, the edited source runs.
"""

import os
import sys
import zlib
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec
from importlib.util import spec_from_loader
from pathlib import Path

#: Set this to 0 to leave the compiled modules unused.
SWITCH = "SIGNALLAB_ACCELERATOR"

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "signallab" / "_compiled"
#: Each line has a source's checksum and its path from `ROOT`.
CHECKSUMS = f"sources{EXTENSION_SUFFIXES[0]}.txt"


def checksum_line(source: str) -> str:
    """The line of `CHECKSUMS` for this source as it is now."""
    return f"{zlib.crc32((ROOT / source).read_bytes())} {source}"


def is_used() -> bool:
    """Whether this process runs the compiled modules."""
    return bool(_compiled_modules())


def install() -> None:
    """Call this before any hot module is imported."""
    sys.meta_path.insert(0, _Finder)


@cache
def _compiled_modules() -> frozenset[str]:
    if os.environ.get(SWITCH) == "0":
        return frozenset()
    try:
        lines = (FOLDER / CHECKSUMS).read_text().splitlines()
        sources = [line.partition(" ")[2] for line in lines]
        if lines != list(map(checksum_line, sources)):
            return frozenset()
    except OSError:
        return frozenset()
    modules = (source.rpartition(".")[0] for source in sources if not source.endswith(".pxd"))
    return frozenset(module.replace("/", ".") for module in modules)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith(("signallab.", "workers.")) or name not in _compiled_modules():
            return None
        file = FOLDER / f"{name}{EXTENSION_SUFFIXES[0]}"
        return spec_from_loader(name, ExtensionFileLoader(name, str(file)))
