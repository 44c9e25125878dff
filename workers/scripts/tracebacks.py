"""An exception of a user's code, as results tell it."""

import linecache
import traceback
from pathlib import Path

from signallab.errors import LabError
from signallab.load.evidence import MAX_SAMPLE_BYTES
from signallab.problems import Problem, problem
from signallab.text import CUT, cut
from workers.scripts.modules import FILES

_OURS = str(Path(__file__).parents[1])


def place_of(error: BaseException) -> tuple[str, str]:
    """The place and the text of the innermost line of a user's code in the traceback."""
    if isinstance(error, BaseExceptionGroup) and (inner := place_of(error.exceptions[0]))[0]:
        return inner
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if file in FILES:
            return f"{FILES[file]}:{number}", linecache.getline(file, number).strip()
    return "", ""


def failure_of(error: BaseException, function: str) -> Problem:
    """The problem for an exception. `function` is the place if no line of the user's is in it."""
    if isinstance(error, LabError) and "place" in error.problem.params:
        return error.problem
    place, text = place_of(error)
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    said = traceback.format_exception_only(error)[0].strip()
    detail = said if ":" in said else f"{said}: {text}"
    return problem("script.failed", place=place or function, detail=cut(_sendable(detail), 500))


def traceback_of(error: BaseException) -> str:
    """As Python prints it, without our own frames. If that is too long, its end."""
    whole = traceback.TracebackException.from_exception(error)
    whole.stack[:] = [each for each in whole.stack if not _is_ours(each.filename)]
    text = _sendable("".join(whole.format())).strip()
    for file, name in FILES.items():
        text = text.replace(f'File "{file}"', f'File "{name}"')
    data = text.encode()
    if len(data) <= MAX_SAMPLE_BYTES:
        return text
    # Cut at the start of a line, because half a credential could not be masked.
    return CUT + "\n" + data[8 - MAX_SAMPLE_BYTES :].partition(b"\n")[2].decode()


def _is_ours(file: str) -> bool:
    """Whether a frame is the engine's. A compiled module's frames have a relative path."""
    return file not in FILES and file.startswith((_OURS, "workers/", "<frozen importlib"))


def _sendable(text: str) -> str:
    return text.encode(errors="replace").decode()
