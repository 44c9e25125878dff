"""The saved experiments: one JSON file each, in the data folder's `experiments`."""

import fcntl
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from signallab.commands.saved import SavedExperiment
from signallab.credentials import masked_text
from signallab.documents.field_rules import named_values
from signallab.errors import LabError
from signallab.library.bundle import template_names
from signallab.library.folder import make_data_folder
from signallab.masking import RunMasker
from signallab.runtime.outputs import write_output
from signallab.text import as_text, cut

MAX_SAVED = 1000

_NAME = re.compile(r"(?!run-[0-9]+-[0-9])\w[\w-]{0,59}")


class _Head(msgspec.Struct):
    """As much of a document as a listing shows. Decoding skips the rest, such as its data."""

    name: Any = ""
    params: Any = None


class SavedStore:
    """Reads and writes the saved experiments. Its methods block, so call them in a thread."""

    def __init__(self, data_dir: str | Path) -> None:
        self._folder = Path(data_dir, "experiments")

    def names(self) -> list[str]:
        """The names that are saved, in alphabetical order."""
        stems = (path.stem for path in self._folder.glob("*.json"))
        return sorted(filter(_NAME.fullmatch, stems))

    def listing(self) -> list[SavedExperiment]:
        """Every saved experiment. A damaged one is listed too, and says what is wrong when run."""
        return [self._summary(name) for name in self.names()]

    def read(self, name: str) -> Any:
        """The document that was saved under one of `names`."""
        path = self._path(name)
        try:
            return msgspec.json.decode(path.read_bytes())
        except (OSError, msgspec.DecodeError, RecursionError) as error:
            raise LabError("file.unreadable", path=str(path), detail=str(error)) from None

    def save(self, name: str, document: Any, *, replace: bool) -> SavedExperiment:
        """Write the file whole or not at all."""
        path = self._path(name)
        if name in template_names():
            raise LabError("saved.is_template", field="name", name=name)
        data = msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"
        make_data_folder(self._folder.parent)
        try:
            self._folder.mkdir(exist_ok=True)
            with (self._folder / ".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # Several engines may share one data folder.
                if not path.exists() and len(self.names()) >= MAX_SAVED:
                    raise LabError("saved.too_many", max=MAX_SAVED, path=str(self._folder))
                if path.exists() and not replace and path.read_bytes() != data:
                    raise LabError("saved.exists", field="name", name=name)
                write_output(path, data, private=True)  # It holds its tables and keys whole.
        except OSError as error:
            raise LabError("file.unwritable", path=str(path), detail=error.strerror) from None
        return self._summary(name)

    def _path(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise LabError("saved.name_invalid", field="name", name=cut(name, 60))
        return self._folder / f"{name}.json"

    def _summary(self, name: str) -> SavedExperiment:
        summary = SavedExperiment(name, "", {}, 0)
        with suppress(OSError, msgspec.DecodeError, RecursionError, TypeError, KeyError):
            path = self._path(name)
            summary.saved_ms = path.stat().st_mtime_ns // 1_000_000
            head = msgspec.json.decode(path.read_bytes(), type=_Head)
            summary.experiment = as_text(head.name)
            for param in named_values(head.params) or ():
                summary.params[as_text(param["name"])] = as_text(param.get("value", ""))
        # One that an earlier release saved may hold credentials.
        summary.params = RunMasker().variables(summary.params)
        summary.experiment = masked_text(summary.experiment)
        return summary
