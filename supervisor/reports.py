"""The report store: one JSON file per run or gate. Its methods block, so call them in a thread."""

import fcntl
import itertools
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from signallab.commands.runs import RunListing, RunsList
from signallab.credentials import masked_text
from signallab.errors import LabError
from signallab.library.folder import make_data_folder, prune_exports
from signallab.masking import without_credentials
from signallab.problems import Problem
from signallab.results.runs import Report, RunSummary, read_report
from signallab.text import cut

MAX_LISTING_WARNINGS = 20

_NAME = re.compile(r"(?:run|gate)-([0-9]+)-([0-9]+)(?:-([0-9]+))?\.json")
#: How a report that we wrote begins, up to its experiment as a JSON string, and its outcome.
_HEAD = re.compile(rb'\{"job_id":[0-9]+,"experiment":("(?:[^"\\]|\\.)*+"),"outcome":"([a-z]+)"')
_HEAD_BYTES = 512


class ReportFile:
    """One run's file, written whole at each checkpoint and at the end.

    It stays locked while the run lasts, which tells a live checkpoint from one a crash left.
    """

    def __init__(self, folder: Path, stem: str, on_final: Callable[[], None]) -> None:
        self._folder = folder
        self._stem = stem
        self._on_final = on_final
        self._locked: IO[bytes] | None = None
        self.path: Path | None = None

    def write(self, report: Report) -> None:
        """Replace the file in one step, so that no reader sees half a report."""
        make_data_folder(self._folder.parent)
        try:
            self._folder.mkdir(exist_ok=True)
            descriptor, temporary = tempfile.mkstemp(".tmp", f".{self._stem}-", self._folder)
            file = os.fdopen(descriptor, "wb", buffering=0)
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
                data = memoryview(msgspec.json.encode(report))
                while data:
                    data = data[file.write(data) :]
                os.fchmod(descriptor, self._folder.stat().st_mode & 0o666)
                os.fsync(descriptor)
                self._publish(Path(temporary))
            except OSError:
                file.close()
                raise
            finally:
                Path(temporary).unlink(missing_ok=True)
        except OSError as error:
            raise LabError(
                "file.unwritable", path=str(self._folder), detail=error.strerror
            ) from error
        self.release()
        self._locked = file
        if report.outcome != "interrupted":  # A checkpoint may still be discarded.
            self._on_final()

    def release(self) -> None:
        """Give up the lock. A checkpoint that remains then counts as interrupted."""
        if self._locked:
            self._locked.close()

    def discard(self) -> None:
        """Delete the checkpoint of a run that keeps no report."""
        if self.path:
            self.path.unlink(missing_ok=True)
            self.path = None

    def _publish(self, temporary: Path) -> None:
        if self.path:
            temporary.replace(self.path)
            return
        for attempt in itertools.count(1):
            suffix = f"-{attempt}" if attempt > 1 else ""
            path = self._folder / f"{self._stem}{suffix}.json"
            try:
                path.hardlink_to(temporary)  # Unlike a rename, this never replaces a file.
            except FileExistsError:
                continue
            self.path = path
            return


class ReportStore:
    """The folder of reports. With `keep`, the oldest beyond that many are deleted."""

    def __init__(self, folder: Path, keep: int | None = None) -> None:
        self.folder = folder
        self._keep = keep
        self._summaries: dict[str, RunSummary] = {}
        self._heads: dict[str, tuple[str, str]] = {}
        #: The time and size that each file which a user named had when it was read.
        self._versions: dict[str, tuple[int, int]] = {}

    def create(self, started_ms: int, job_id: int) -> ReportFile:
        """The file for a new run. Nothing is written until its first `write`."""
        return ReportFile(self.folder, f"run-{started_ms}-{job_id}", self._prune)

    def add_gate(self, report: Report) -> str:
        """Store a gate's report, and return its name. A gate is no job, so its number is 0."""
        file = ReportFile(self.folder, f"gate-{report.started_ms}-0", self._prune)
        file.write(report)
        file.release()
        assert file.path
        return file.path.name

    def path(self, name: str) -> Path:
        """A report's path. A name that could lead outside the folder is refused."""
        if not re.fullmatch(r"[^./\\\0][^/\\\0]{0,199}", name) or not name.isprintable():
            raise LabError("runs.name_invalid", name=cut(name))
        return self.folder / f"{name.removesuffix('.json')}.json"

    def read(self, name: str) -> Report:
        """A stored report. A checkpoint whose run still holds its lock reads as `running`."""
        path = self._existing(name)
        report = read_report(path)
        if report.gate:
            report.gate.name = path.name
        if report.outcome == "interrupted" and _is_locked(path):
            report.outcome = "running"
        return report

    def shown(self, name: str) -> Report:
        """A stored report as it may leave the engine, which is without credentials."""
        return without_credentials(self.read(name))

    def newest(self, wanted: RunsList) -> RunListing:
        """List runs by their start, newest first. Our names hold it, so older ones are not read."""
        runs: list[RunSummary] = []
        warnings: list[Problem] = []
        is_searched = wanted.experiment or wanted.search or wanted.title
        named = set(wanted.names)
        for name in self._names(wanted.before):
            if named and name not in named:
                continue
            # A gate's verdict is not among its first bytes.
            head = self._head(name) if is_searched and not name.startswith("gate-") else None
            if head and not _matches(wanted, name, *head):
                continue
            try:
                summary = self._summary(name)
            except LabError as error:
                if len(warnings) < MAX_LISTING_WARNINGS:
                    warnings.append(error.problem)
                continue
            is_wanted = _matches(wanted, name, summary.experiment, summary.gate or summary.outcome)
            if is_wanted and summary.outcome != "running":
                runs.append(summary)
                if len(runs) == wanted.limit:
                    break
        return RunListing(runs, warnings)

    def delete(self, names: list[str]) -> list[str]:
        """Delete these reports, and give their whole names. One wrong name spares them all."""
        paths = list(dict.fromkeys(map(self._existing, names)))
        for path in paths:
            if _is_locked(path):
                raise LabError("runs.still_running", name=path.name)
        for path in paths:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise LabError("file.unwritable", path=str(path), detail=error.strerror) from error
        return [path.name for path in paths]

    def _existing(self, name: str) -> Path:
        path = self.path(name)
        if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a long name.)
            raise LabError("runs.not_found", name=name)
        return path

    def _prune(self) -> None:
        """Files that a user named, and those of runs under way, always stay."""
        if self._keep is None:
            return
        prune_exports(self.folder.parent, self._keep)
        with suppress(LabError):  # The next listing says what is wrong with the folder.
            for name in list(filter(_NAME.fullmatch, self._names()))[self._keep :]:
                with suppress(OSError, LabError):
                    if not _is_locked(self.folder / name):
                        (self.folder / name).unlink()

    def _names(self, before: str = "") -> list[str]:
        try:
            names = os.listdir(self.folder)  # noqa: PTH208  (A Path each is slow for 10,000.)
        except FileNotFoundError:
            names = []
        except OSError as error:
            raise LabError(
                "file.unreadable", path=str(self.folder), detail=error.strerror
            ) from error
        for known in (self._summaries, self._heads, self._versions):
            for gone in known.keys() - names:
                known.pop(gone, None)
        ages = sorted((self._age(name) for name in names if name.endswith(".json")), reverse=True)
        limit = self._age(before) if before else None
        return [age[1] for age in ages if not limit or age < limit]

    def _age(self, name: str) -> tuple[tuple[int, ...], str]:
        """Sorts the oldest first. A file that a user named has to be read to learn its start."""
        if match := _NAME.fullmatch(name):
            return tuple(map(int, match.groups("1"))), name
        try:
            stat = self.path(name).stat()
            version = stat.st_ctime_ns, stat.st_size
            if self._versions.get(name) != version:  # Such as a new baseline.json.
                self._versions[name] = version
                self._summaries.pop(name, None)
                self._heads.pop(name, None)
            return (self._summary(name).started_ms,), name
        except (OSError, LabError):  # It sorts last, and the listing warns of it there.
            return (), name

    def _head(self, name: str) -> tuple[str, str] | None:
        """Its experiment and outcome, if its first bytes tell. A search need not read the rest."""
        if name not in self._heads:
            with suppress(OSError, ValueError, msgspec.DecodeError):  # Reading it whole says why.
                descriptor = os.open(f"{self.folder}/{name}", os.O_RDONLY | os.O_NONBLOCK)
                try:
                    head = _HEAD.match(os.read(descriptor, _HEAD_BYTES))
                    if head and head[2] != b"interrupted":  # A checkpoint's outcome may yet change.
                        experiment = masked_text(msgspec.json.decode(head[1]))
                        self._heads[name] = experiment, head[2].decode()
                finally:
                    os.close(descriptor)
        return self._heads.get(name)

    def _summary(self, name: str) -> RunSummary:
        summary = self._summaries.get(name) or RunSummary.of(name, self.read(name))
        if summary.outcome not in ("running", "interrupted"):  # The others never change.
            self._summaries[name] = summary
        return summary


def _matches(wanted: RunsList, name: str, experiment: str, outcome: str) -> bool:
    def has(part: str, its_name: str) -> bool:
        return any(part.strip().casefold() in each.casefold() for each in (experiment, its_name))

    return (
        wanted.experiment in (None, "", experiment)
        and has(wanted.search, name)
        and (has(wanted.title, "" if _NAME.fullmatch(name) else name) or outcome in wanted.outcomes)
    )


def _is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:  # Its run was stopped just now, and took its checkpoint away.
        raise LabError("runs.not_found", name=path.name) from None
    return False
