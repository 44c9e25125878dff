"""The signal and emulator libraries. They are read at each use, and never written."""

import os
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from msgspec import field

from signallab.command_types import SingleSend
from signallab.documents.attaching import attach
from signallab.documents.fields import Part, about
from signallab.documents.files import read_bytes, read_document, read_json
from signallab.documents.messages import HexPayload, Payload, Qos, TextPayload
from signallab.documents.reading import Reader
from signallab.documents.walking import as_spelt
from signallab.errors import LabError
from signallab.experiments.emulators import Emulator
from signallab.importing import ImportOptions
from signallab.library.bundle import BUNDLED
from signallab.network.addresses import parse_target
from signallab.problems import Problem, problem
from signallab.protocols.http.commands import HttpRequest
from signallab.protocols.http.request import Request
from signallab.protocols.mqtt.commands import MqttPublishOnce
from signallab.protocols.mqtt.parts import MqttConfig
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.osc.parts import OscArgs
from signallab.protocols.udp.commands import BroadcastConfig, BroadcastSend
from signallab.runtime.confinement import check_path
from signallab.settings import data_folder
from signallab.text import cut, nearest

MAX_ENTRIES = 10_000
#: Recordings hold whole answers, so they may be much larger than an experiment.
MAX_EMULATOR_BYTES = 96 * 2**20


class SignalBody(Part, tag_field="transport"):
    """The base of what a saved signal sends. Each transport has a subclass."""

    @property
    def transport(self) -> str:
        return str(self.__struct_config__.tag)


class OscSignal(SignalBody, tag="osc"):
    """A saved OSC message, with the host and port that it goes to."""

    target: str
    address: str
    args: OscArgs = []

    def command(self) -> SingleSend[Any]:
        return OscSend(self.target, self.address, self.args)

    def sends(self) -> str:
        return f"{self.address} → {self.target}"


class UdpSignal(SignalBody, tag="udp"):
    """A saved datagram of text or bytes, with the host and port that it goes to."""

    target: str
    payload: TextPayload | HexPayload

    def command(self) -> SingleSend[Any]:
        return BroadcastSend(BroadcastConfig(target=self.target, payload=self.payload))

    def sends(self) -> str:
        shown = self.payload.text if isinstance(self.payload, TextPayload) else self.payload.hex
        return f"{cut(shown, 60)} → {self.target}"


class HttpSignal(SignalBody, tag="http"):
    """A saved HTTP request, which is sent once when the signal is fired."""

    request: Request

    def command(self) -> SingleSend[Any]:
        return HttpRequest(self.request)

    def sends(self) -> str:
        return f"{self.request.method} {self.request.url}"


class MqttSignal(SignalBody, tag="mqtt"):
    """A saved MQTT message, with the broker and topic that it is published to."""

    broker: str
    topic: str
    payload: Payload = ""
    qos: Qos = 0
    retain: bool = False

    def command(self) -> SingleSend[Any]:
        config = MqttConfig(*parse_target(self.broker, default_port=1883))
        return MqttPublishOnce(config, self.topic, self.payload, self.qos, self.retain)

    def sends(self) -> str:
        return f"{self.topic} → {self.broker}"


class Signal(Part, kw_only=True):
    """A message that the user saved in the library, to be sent by its id or name."""

    id: Annotated[str, about(min_length=1)]
    name: str = ""
    folder: str = field(name="group", default="")
    note: str = ""
    body: OscSignal | UdpSignal | HttpSignal | MqttSignal


class EmulatorEntry(Part, kw_only=True):
    """An emulator's document that the user saved, to be started by its id or name."""

    id: Annotated[str, about(min_length=1)]
    note: str = ""
    emulator: Emulator

    @property
    def name(self) -> str:
        return self.emulator.name


class _Signals(Part):
    signals: Annotated[list[Signal], about(max_length=MAX_ENTRIES)]
    version: Annotated[int, about(ge=1, le=2)] = 2
    folders: Any = None


class _Emulators(Part):
    emulators: Annotated[list[EmulatorEntry], about(max_length=MAX_ENTRIES)]
    version: Annotated[int, about(ge=1, le=1)] = 1


Entry = TypeVar("Entry", Signal, EmulatorEntry)


@dataclass
class Library(Generic[Entry]):
    """The entries of one library file. `kind` is `signals` or `emulators`."""

    kind: str
    path: Path
    entries: list[Entry]
    warnings: list[Problem]

    def find(self, wanted: str) -> Entry:
        """The entry with this id, or else with this name in any case."""
        found = [entry for entry in self.entries if entry.id == wanted] or [
            entry for entry in self.entries if _folded(entry.name) == _folded(wanted)
        ]
        if len(found) == 1:
            return found[0]
        if found:
            ids = [entry.id for entry in found[:20]]
            raise LabError(f"{self.kind}.ambiguous", name=cut(wanted), ids=ids)
        near = nearest(wanted, (name for entry in self.entries for name in (entry.id, entry.name)))
        raise LabError(f"{self.kind}.not_found", name=cut(wanted), path=str(self.path), **near)


def signal_library(
    path: str | Path | None = None, data_dir: str | Path | None = None
) -> Library[Signal]:
    """The library at `path`, else the data folder's, else the starter set."""
    chosen, notes = _locate("signals", path, data_dir)
    content, warnings = _read(read_json(chosen, "signals.json_invalid"), _Signals, chosen)
    return Library("signals", chosen, content.signals, notes + warnings)


def emulator_library(
    path: str | Path | None = None, data_dir: str | Path | None = None
) -> Library[EmulatorEntry]:
    """The library at `path`, else the data folder's, else the starter set.

    The file may also hold just one emulator or a list of them, or be one that can be imported.
    """
    chosen, notes = _locate("emulators", path, data_dir)
    check_path(chosen)
    is_folder = os.path.isdir(chosen)  # noqa: PTH112  (Path's own raises on a long name.)
    value = {} if is_folder else _emulator_file(chosen)
    if isinstance(value, dict) and value.keys().isdisjoint(("emulators", "protocol")):
        from signallab.importing.formats import format_of, import_file

        if format_of(as_spelt(value, Any)) or is_folder:
            imported = import_file(chosen, ImportOptions(kind="emulator"))
            emulator = _read(imported.document, Emulator, chosen)[0]
            entry = EmulatorEntry(id=emulator.name, emulator=emulator)
            return Library("emulators", chosen, [entry], imported.warnings)
    if isinstance(value, dict) and "emulators" in value:
        content, warnings = _read(value, _Emulators, chosen)
        return Library("emulators", chosen, content.emulators, notes + warnings)
    emulators, warnings = _read(
        value, list[Emulator] if isinstance(value, list) else Emulator, chosen
    )
    entries = [
        EmulatorEntry(id=emulator.name or f"{emulator.protocol}-{number}", emulator=emulator)
        for number, emulator in enumerate(emulators if isinstance(value, list) else [emulators], 1)
    ]
    return Library("emulators", chosen, entries, warnings)


def _emulator_file(path: Path) -> Any:
    try:
        return read_document(path, "emulators.json_invalid", MAX_EMULATOR_BYTES, spelt=True)
    except LabError as error:
        from signallab.importing.wiremock import mappings_despite

        return mappings_despite(error, read_bytes(path, MAX_EMULATOR_BYTES))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _locate(
    kind: str, path: str | Path | None, data_dir: str | Path | None
) -> tuple[Path, list[Problem]]:
    if path:
        return Path(path).expanduser().absolute(), []
    default = data_folder(data_dir) / f"{kind}.json"
    if default.exists():
        return default, []
    return BUNDLED / default.name, [problem("library.starter", path=str(default))]


def _read(value: Any, annotation: Any, path: Path) -> tuple[Any, list[Problem]]:
    reader = Reader()
    content = reader.read(attach(as_spelt(value, annotation), annotation, path.parent), annotation)
    if reader.problems:
        raise LabError([each.at(file=str(path)) for each in reader.problems])
    return content, [each.at(file=str(path)) for each in reader.warnings]
