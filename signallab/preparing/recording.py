"""Turns what an emulator's proxy passed on into an emulator that replays it."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from signallab.client import Client
from signallab.commands.emulators import EmulatorRecording
from signallab.documents.files import write_bytes
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.protocols.http.emulator import MAX_ROUTES
from signallab.results.services import Recording


async def fetch(client: Client, *job_ids: int) -> tuple[dict[str, Any], list[Problem]]:
    """The document for what these running emulators have passed on, and warnings."""
    pages: list[Recording] = []
    for job_id in job_ids:
        after, more = 0, True
        while more:
            pages.append(await client.call(EmulatorRecording(job_id, after)))
            after, more = after + len(pages[-1].passages), pages[-1].more
    return replaying(pages)


def replaying(pages: Sequence[Recording]) -> tuple[dict[str, Any], list[Problem]]:
    """The document, in which credentials are made-up ones, and warnings about what it lacks."""
    from signallab.importing.recorded import Recorded, emulator_of  # Slow to import.

    passages = [each for page in pages for each in page.passages]
    if not passages:
        raise LabError("emulator.nothing_recorded")
    document = emulator_of(
        Recorded(each.method, each.url, each.status, each.headers, each.body, each.request_headers)
        for each in passages
    )
    omitted = sum(page.omitted for page in pages if not page.more)
    omitted += sum(len(route["responses"]) for route in document["routes"][MAX_ROUTES:])
    del document["routes"][MAX_ROUTES:]
    return document, [problem("emulator.recording_cut", omitted=omitted)] if omitted else []


def check_destination(path: str) -> None:
    """Refuse now, and not after the recording, a file that cannot be written."""
    try:
        whole = Path(path).expanduser().absolute()
        if whole.exists():
            whole.open("ab").close()
        else:
            folder = next(each for each in whole.parents if each.exists())
            tempfile.TemporaryFile(dir=folder).close()
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise LabError("file.unwritable", path=path, detail=reason) from None


def save(document: dict[str, Any], path: str, *, replace: bool = True) -> Path:
    """Write the file, and give its whole path."""
    text = json.dumps(document, ensure_ascii=False, indent=2)
    return write_bytes(path, f"{text}\n".encode(), replace=replace)
