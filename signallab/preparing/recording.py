"""Turns what an emulator's proxy passed on into an emulator that replays it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from signallab.client import Client
from signallab.commands.emulators import EmulatorRecording
from signallab.documents.files import document_text
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.protocols.http.emulator import MAX_ROUTES
from signallab.results.services import Recording
from signallab.runtime.outputs import write_output


class RecordedEmulator(NamedTuple):
    """The document, the names of the credentials that are made up in it, and what it lacks."""

    document: dict[str, Any]
    replaced: list[str]
    warnings: list[Problem]


async def fetch(client: Client, *job_ids: int) -> RecordedEmulator:
    """The document for what these running emulators have passed on."""
    pages: list[Recording] = []
    for job_id in job_ids:
        after, more = 0, True
        while more:
            pages.append(await client.call(EmulatorRecording(job_id, after)))
            after, more = after + len(pages[-1].passages), pages[-1].more
    return _replaying(pages)


def _replaying(pages: Sequence[Recording]) -> RecordedEmulator:
    """The document for these pages of a recording."""
    from signallab.importing.recorded import Recorded, emulator_of  # Slow to import.

    passages = [each for page in pages for each in page.passages]
    if not passages:
        raise LabError("emulator.nothing_recorded")
    document, replaced = emulator_of(
        Recorded(
            each.method,
            each.url,
            each.status,
            each.headers,
            each.body,
            each.request_headers,
            each.request_body,
        )
        for each in passages
    )
    omitted = sum(page.omitted for page in pages if not page.more)
    omitted += sum(len(route["responses"]) for route in document["routes"][MAX_ROUTES:])
    del document["routes"][MAX_ROUTES:]
    warnings = [problem("emulator.recording_cut", omitted=omitted)] if omitted else []
    return RecordedEmulator(document, replaced, warnings)


def save(document: dict[str, Any], path: str, *, replace: bool) -> Path:
    """Write the file, and give its whole path."""
    return write_output(path, document_text(document, path).encode(), replace=replace)
