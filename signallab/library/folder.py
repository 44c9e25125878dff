"""The data folder itself: making it, and keeping its exports within a limit."""

from contextlib import suppress
from pathlib import Path

from signallab.errors import LabError


def make_data_folder(folder: str | Path) -> None:
    """Make it for its owner alone. A folder that exists keeps its mode."""
    try:
        Path(folder).mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise LabError("file.unwritable", path=str(folder), detail=error.strerror) from None


def prune_exports(folder: str | Path, keep: int) -> None:
    """Delete all but the newest `keep` exports. A file that a user renamed is never deleted."""
    with suppress(OSError):  # Another export may be pruning too, and will finish the work.
        exports = Path(folder, "exports").glob("run-[0-9]*")
        for path in sorted(exports, key=lambda each: each.stat().st_mtime_ns)[:-keep]:
            path.unlink()
