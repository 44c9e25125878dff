"""The file of `serve --start`, which names a lab host's standing emulators and relays."""

from pathlib import Path
from typing import Annotated, Any

from signallab.commands.emulators import EmulatorStart
from signallab.commands.relays import NetsimStart, RelayConfig
from signallab.documents.attaching import attach
from signallab.documents.fields import Part, about
from signallab.documents.files import read_document
from signallab.documents.reading import Reader, read
from signallab.documents.walking import as_spelt
from signallab.errors import LabError, located
from signallab.experiments.emulators import Emulator
from signallab.experiments.experiment import ParamValues
from signallab.experiments.validation import check_emulator
from signallab.library.libraries import emulator_library
from signallab.problems import Problem

MAX_SERVICES = 256


class _Services(Part):
    #: Each is an emulator, the id or name of one in the library, or the path of a file of them.
    emulators: Annotated[list[Any], about(max_length=MAX_SERVICES)] = []
    relays: Annotated[list[RelayConfig], about(max_length=MAX_SERVICES)] = []
    params: ParamValues = {}


class _Spelling(_Services):
    """Says where text belongs inside an emulator that is written out."""

    emulators: list[Emulator] = []


def read_standing(
    path: Path, data_dir: str
) -> tuple[list[EmulatorStart | NetsimStart], list[Problem]]:
    """The starts in order, emulators first, and warnings. A mistake anywhere is refused now."""
    content = as_spelt(read_document(path, spelt=True), _Spelling)
    starts: list[EmulatorStart | NetsimStart] = []
    with located(file=str(path)):
        services, warnings = read(content, _Services, strict=True)
        for position, entry in enumerate(services.emulators):
            with located(field=("emulators", position)):
                for emulator in _emulators(entry, position, path.parent, data_dir, warnings):
                    check_emulator(emulator, services.params)
                    starts.append(EmulatorStart(emulator, services.params))
        for relay in services.relays:
            warnings += relay.profile.warnings(relay.protocol)
            starts.append(NetsimStart(relay))
    return starts, warnings


def _emulators(
    entry: Any, position: int, folder: Path, data_dir: str, warnings: list[Problem]
) -> list[Emulator]:
    if not isinstance(entry, str):
        reader = Reader(strict=True)
        emulator = reader.read(
            attach(entry, Emulator, folder), Emulator, at=("emulators", position)
        )
        if reader.problems:
            raise LabError(reader.problems)
        return [emulator]
    is_file = entry.lower().endswith((".json", ".yaml", ".yml"))
    library = emulator_library(folder / Path(entry).expanduser() if is_file else None, data_dir)
    warnings += library.warnings
    return [each.emulator for each in (library.entries if is_file else [library.find(entry)])]
