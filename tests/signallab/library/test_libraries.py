import json

import pytest

from signallab.errors import LabError
from signallab.library.libraries import emulator_library, signal_library

PING = {"transport": "udp", "target": "127.0.0.1:7100", "payload": {"kind": "text", "text": "é"}}
DEVICE = {"name": "Lamp", "protocol": "udp", "bind": "127.0.0.1:0"}


def saved(folder, content, encoding="utf-8"):
    path = folder / "library.json"
    text = json.dumps(content, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    path.write_bytes(text.encode(encoding))
    return path


def test_the_starter_sets_stand_in_for_missing_files(tmp_path):
    for library in (signal_library(data_dir=tmp_path), emulator_library(data_dir=tmp_path)):
        assert [warning.code for warning in library.warnings] == ["library.starter"]
    protocols = [entry.emulator.protocol for entry in library.entries]
    assert protocols == ["http", "osc", "udp", "tcp", "mqtt", "http"]
    assert not list(tmp_path.iterdir())


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(LabError) as caught:
        signal_library(tmp_path / "none.json")
    assert caught.value.code == "file.not_found"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_signal_is_found_by_id_then_by_name(tmp_path, encoding):
    names = {"a": "b", "b": "Twin", "c": "twin", "d": "Über"}
    signals = [{"id": key, "name": name, "body": PING} for key, name in names.items()]
    library = signal_library(saved(tmp_path, {"version": 1, "signals": signals}, encoding))
    assert [library.find(wanted).id for wanted in ("b", "u\u0308BER")] == ["b", "d"]
    assert library.find("a").body.command().config.payload.data() == "é".encode()
    with pytest.raises(LabError) as caught:
        library.find("TWIN")
    assert (caught.value.code, caught.value.problem.params["ids"]) == (
        "signals.ambiguous",
        ["b", "c"],
    )


@pytest.mark.parametrize(
    "content", [DEVICE, [DEVICE], {"version": 1, "emulators": [{"id": "x", "emulator": DEVICE}]}]
)
def test_an_emulator_file_has_three_shapes(tmp_path, content):
    assert emulator_library(saved(tmp_path, content)).find("lamp").emulator.bind == "127.0.0.1:0"


def test_a_broken_library_names_the_place(tmp_path):
    path = tmp_path / "signals.json"
    path.write_text('{"signals": [\n  {"id": oops}]}')
    with pytest.raises(LabError) as caught:
        signal_library(data_dir=tmp_path)
    assert caught.value.code == "signals.json_invalid"
    assert caught.value.problem.params == {"path": str(path), "line": 2, "column": 10}
    path.write_text('{"signals": [{"id": "a", "body": {"transport": "osc", "target": "x:1"}}]}')
    with pytest.raises(LabError, match=r"signals\.json: Field signals\[0\]\.body\.address"):
        signal_library(data_dir=tmp_path)
