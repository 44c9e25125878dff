"""Whether loads use the compiled accelerator. Without it, Python does the same work."""

import os
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

#: Set this to 0 to leave it unused.
SWITCH = "SIGNALLAB_ACCELERATOR"

_STEM = Path(__file__).parents[2] / "workers/load/drivers/http/_accelerator"


def is_built() -> bool:
    """Installing builds it on Linux, if there is a C compiler."""
    return _STEM.with_suffix(EXTENSION_SUFFIXES[0]).exists()


def is_used() -> bool:
    """Whether the accelerator was compiled, and `SIGNALLAB_ACCELERATOR=0` has not turned it off."""
    return is_built() and os.environ.get(SWITCH) != "0"
