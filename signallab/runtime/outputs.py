"""Writing the files that users ask for: whole or not at all, and never over an input."""

import errno
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from signallab.errors import LabError
from signallab.runtime.confinement import check_path

#: The device and inode of each file that was read. They are the same under all of a file's names.
_inputs: ContextVar[set[tuple[int, int]]] = ContextVar("inputs")


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """Let nothing in this block, or in its tasks and threads, write over a file that it read."""
    before = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(before)


def note_input(descriptor: int) -> None:
    """Remember an open file as one that the command under way reads."""
    found = os.fstat(descriptor)
    if stat.S_ISREG(found.st_mode):  # A terminal may well be both the input and the output.
        _inputs.get(set()).add((found.st_dev, found.st_ino))


def write_output(
    path: str | Path, data: bytes, *, replace: bool = True, private: bool = False
) -> Path:
    """Write a file with its folders, and give its whole path. If that fails, the old one stays.

    A symbolic link is followed, and a replaced file keeps its mode unless it is to be `private`,
    for its owner alone. A pipe, a device or our own stdout is simply written to.
    """
    with _worded(path):
        whole, old = _examine(path, replace)
        if old and _is_stream(whole, old):
            with _opened_stream(whole, old) as descriptor:
                _write_all(descriptor, data)
        else:
            _write_file(whole.resolve(), data, old, private)
    return whole


def check_output(path: str | Path, *, replace: bool = True) -> None:
    """Refuse now what `write_output` would refuse after a long piece of work."""
    with _worded(path):
        whole, old = _examine(path, replace)
        if not old:
            folder = next(each for each in whole.resolve().parents if each.exists())
            tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def growing_output(path: str | Path) -> Iterator[Callable[[bytes], None]]:
    """Give a function that appends to a new private file, which others can read as it grows.

    If a piece does not fit, the file that was there before comes back. If there was none, the
    new one ends with its last whole piece.
    """
    with _worded(path):
        whole, old = _examine(path, replace=True)
    if old and _is_stream(whole, old):
        with _worded(path), _opened_stream(whole, old) as descriptor:
            yield lambda data: _write_all(descriptor, data)
        return
    target = whole.resolve()
    earlier = _draft_beside(target)

    def append(data: bytes) -> None:
        with _worded(path):
            try:
                _append_whole(descriptor, data)
            except OSError:
                if old:
                    earlier.replace(target)
                raise

    with _worded(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        if old:
            target.replace(earlier)
        try:
            descriptor = _create(target, 0o600)
        except OSError:
            if old:
                earlier.replace(target)
            raise
    try:
        yield append
    finally:
        os.close(descriptor)
        earlier.unlink(missing_ok=True)


def _examine(path: str | Path, replace: bool) -> tuple[Path, os.stat_result | None]:
    """The whole path and what is there now, if that may be written over."""
    check_path(path)
    whole = Path(path).expanduser().absolute()
    try:
        old = whole.stat()
    except FileNotFoundError:
        return whole, None
    if stat.S_ISDIR(old.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if (old.st_dev, old.st_ino) in _inputs.get(set()):
        raise LabError("file.is_input", path=str(path))
    if not _is_stream(whole, old):
        if not replace:
            raise LabError("file.exists", path=str(path))
        if not os.access(whole, os.W_OK):  # Renaming over it would ignore its being read-only.
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return whole, old


def _is_stream(path: Path, found: os.stat_result) -> bool:
    return not stat.S_ISREG(found.st_mode) or _our_descriptor(path, found) is not None


def _our_descriptor(path: Path, found: os.stat_result) -> int | None:
    """The descriptor that a path such as /dev/stdout stands for. The shell has opened its file."""
    is_numbered = str(path.parent) in ("/dev/fd", "/proc/self/fd")
    for descriptor in [int(path.name)] if is_numbered else [1, 2]:
        with suppress(OSError):
            if os.path.samestat(found, os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def _opened_stream(path: Path, found: os.stat_result) -> Iterator[int]:
    ours = _our_descriptor(path, found)
    if ours == 1:
        sys.stdout.flush()
    descriptor = os.open(path, os.O_WRONLY) if ours is None else os.dup(ours)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_file(target: Path, data: bytes, old: os.stat_result | None, private: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_beside(target)
    try:
        with os.fdopen(_create(draft, 0o600 if private or old else 0o666), "wb") as file:
            if old and not private:
                with suppress(OSError):  # Only root may give a file to someone else.
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                with suppress(OSError):  # Some file systems have no modes.
                    os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            _write_all(file.fileno(), data)
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if not old or error.errno not in (errno.EBUSY, errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        _write_in_place(target, data, private)
    finally:
        with suppress(OSError):
            draft.unlink()


def _write_in_place(target: Path, data: bytes, private: bool) -> None:
    """For a file that is mounted by itself, as in a container, or whose folder is not ours.

    The file grows first, so a full disk shows before any of its old bytes is touched.
    """
    with target.open("r+b", 0) as file:
        if private:
            os.fchmod(file.fileno(), 0o600)
        size = file.seek(0, os.SEEK_END)
        _append_whole(file.fileno(), data[size:])
        file.seek(0)
        _write_all(file.fileno(), data[:size])
        file.truncate(len(data))


def _create(path: Path, mode: int) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".signallab-{os.urandom(6).hex()}.tmp")


def _append_whole(descriptor: int, data: bytes) -> None:
    size = os.lseek(descriptor, 0, os.SEEK_END)
    try:
        _write_all(descriptor, data)
    except OSError:
        os.ftruncate(descriptor, size)
        raise


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


@contextmanager
def _worded(path: str | Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise LabError("file.unwritable", path=str(path), detail=reason) from None
