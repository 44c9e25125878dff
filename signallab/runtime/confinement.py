"""Keeps work that is done for a lab host's client from opening the paths that it names."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from signallab.errors import LabError
from signallab.text import cut

_allowed: ContextVar[tuple[Path, ...] | None] = ContextVar("allowed paths", default=None)


@contextmanager
def confined_to(*allowed: Path) -> Iterator[None]:
    """Let this block, with its tasks and `to_thread` calls, open only these files and folders."""
    before = _allowed.set(allowed)
    try:
        yield
    finally:
        _allowed.reset(before)


def is_confined() -> bool:
    """Whether the work under way was asked for by a lab host's client."""
    return _allowed.get() is not None


def check_path(path: str | Path) -> None:
    """Call this before opening a path. It does not look at the disk, so it reveals nothing."""
    allowed, named = _allowed.get(), Path(path)
    if allowed is not None and (".." in named.parts or not any(map(named.is_relative_to, allowed))):
        raise LabError("file.on_host", path=cut(str(path)))
