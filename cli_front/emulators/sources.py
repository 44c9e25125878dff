"""The files and library entries that `emulate` runs, and `--watch` for their changes."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from cli_front.output import Output
from signallab.client import Client
from signallab.command_types import Job
from signallab.documents.attachments import File
from signallab.errors import LabError
from signallab.library.libraries import EmulatorEntry, emulator_library
from signallab.preparing.emulating import emulator_update
from signallab.preparing.sources import names_a_file


@dataclass
class EmulatorSource:
    """A file with all its emulators, or with `name` one entry of the library in that file."""

    path: Path
    name: str | None
    entries: list[EmulatorEntry]

    @cached_property
    def named(self) -> list[Path]:
        """The files that its emulators name."""
        return [self.path.parent / Path(file.name).expanduser() for file in _files(self.entries)]

    def take(self, at: int, entry: EmulatorEntry) -> None:
        """Note that this entry runs in place of the one at that position."""
        self.entries[at] = entry
        vars(self).pop("named", None)

    def stamp(self) -> list[tuple[int, int]]:
        """A value that changes with the file, the folder's files, or those its emulators name."""
        inside = sorted(self.path.rglob("*")) if self.path.is_dir() else []
        return [_stamp(path) for path in (self.path, *self.named, *inside)]


def read_source(
    source: str, library: str | None, data_dir: str | None, out: Output
) -> EmulatorSource:
    """Read what was named on the command line."""
    if names_a_file(source):
        return _read(source, None, data_dir, out)
    return _read(library, source, data_dir, out)


def _read(
    path: str | Path | None, name: str | None, data_dir: str | None, out: Output
) -> EmulatorSource:
    found = emulator_library(path, data_dir)
    out.warn(found.warnings)
    if not name and not found.entries:
        raise LabError("cli.no_emulators", path=str(path))
    return EmulatorSource(found.path, name, [found.find(name)] if name else found.entries)


def _files(value: Any) -> Iterator[File]:
    if isinstance(value, File):
        yield value
    elif isinstance(value, Struct | list):
        for each in astuple(value) if isinstance(value, Struct) else value:
            yield from _files(each)


def _stamp(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError:  # An editor may be replacing it just now.
        return 0, 0
    return status.st_mtime_ns, status.st_size


class Watcher:
    """Swaps a changed source's emulators in. What is refused is reported, and changes nothing."""

    def __init__(
        self,
        client: Client,
        sources: list[EmulatorSource],
        jobs: list[Job],
        bind: str | None,
        out: Output,
    ) -> None:
        self._client = client
        self._bind = bind
        self._out = out
        self._sources = sources
        remaining = iter(jobs)
        self._jobs = [[next(remaining) for _ in source.entries] for source in sources]
        self._latest = [source.stamp() for source in sources]
        # A file may have changed while its emulators were starting, so each is read once more.
        self._taken: list[list[tuple[int, int]]] = [[] for _ in sources]

    async def look(self) -> None:
        """Reload each file that has changed and then stayed the same, so is fully written."""
        for at, source in enumerate(self._sources):
            stamp = source.stamp()
            if stamp == self._latest[at] != self._taken[at]:
                self._taken[at] = stamp
                await self._reload(source, self._jobs[at])
            self._latest[at] = stamp

    async def _reload(self, source: EmulatorSource, jobs: list[Job]) -> None:
        out, path = self._out, str(source.path)
        try:
            changed = await asyncio.to_thread(_read, source.path, source.name, None, out)
            if len(changed.entries) != len(jobs):
                raise LabError("emulator.needs_restart", field="emulators")
            for at, (job, entry) in enumerate(zip(jobs, changed.entries, strict=True)):
                if entry != source.entries[at]:
                    out.warn(await self._client.call(emulator_update(job.id, entry, self._bind)[0]))
                    source.take(at, entry)
                    out.event("updated", job_id=job.id, emulator=job.label, file=path)
                    out.note(out.words.text("emulator.updated", name=job.label, path=path), "good")
        except LabError as error:
            out.event("refused", file=path, problems=list(map(out.words.error, error.problems)))
            for each in error.problems:
                out.note(out.words.problem(each), "bad")
            out.note(out.words.text("emulator.not_updated", path=path), "warning")
