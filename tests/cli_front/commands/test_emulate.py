import asyncio
import json
import ssl

import httpx
import pytest

from cli_front.emulators.sources import Watcher, read_source
from cli_front.output import Output
from signallab.preparing.emulating import emulator_start
from tests.cli_front.terminal import running, signallab
from tests.engines import PATIENCE_S
from tests.workers.emulators.emulated import Emulated, route


def get(url, **options):
    return httpx.get(url, trust_env=False, timeout=PATIENCE_S, **options)


def test_watch_takes_up_changes_and_survives_a_wrong_one(tmp_path):
    path, body, ca = (tmp_path / name for name in ("api.json", "body.txt", "ca.pem"))
    document = {"protocol": "http", "bind": "127.0.0.1:8080", "tls": True}
    path.write_text(json.dumps(document | {"routes": [route("GET /", body_file=body.name)]}))
    body.write_text("one")
    flags = ["--watch", "--json", "--bind", "127.0.0.1:0", "--ca-out", ca]
    with running("emulate", path, *flags) as process:
        url = process.until(type="started")["url"]
        trusting = ssl.create_default_context(cafile=ca)
        assert get(url, verify=trusting).text == "one"
        body.write_text("second")
        process.until(type="updated")
        path.write_text("{")
        assert process.until(type="refused")["problems"][0]["code"] == "emulators.json_invalid"
        assert get(url, verify=trusting).text == "second"
        path.write_text(json.dumps(document | {"routes": [route("GET /", body="3", delay_ms=500)]}))
        process.until(type="updated")
        assert get(url, verify=trusting).text == "3"
        assert "pending" not in process.until(type="exchange", seq=3)
        assert process.end().of_type("summary")[0]["emulators"][0]["counts"]["total"] == 3


def test_record_writes_an_emulator(engine, tmp_path):
    real, path = (
        Emulated(engine, "http", routes=[route("GET /a", body="real")]),
        tmp_path / "r.json",
    )
    with running(
        "emulate", "--record", real.url, "-o", path, "--bind", "127.0.0.1:0", "--json"
    ) as process:
        assert get(process.until(type="started")["url"] + "/a").text == "real"
        ended = process.end()
    assert (ended.code, ended.of_type("recorded")[0]["routes"]) == (0, 1)
    assert json.loads(path.read_text())["routes"][0]["responses"][0]["body"] == "real"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], "command.one_of"),
        (["--record", "http://127.0.0.1:1"], "emulator.output_needed"),
    ],
)
def test_what_is_missing_is_named(arguments, code):
    assert signallab("emulate", *arguments, "--json").error["code"] == code


def test_a_change_while_the_emulator_starts_is_taken_up(engine, tmp_path):
    path, out = tmp_path / "api.json", Output()
    document = {"protocol": "http", "bind": "127.0.0.1:0"}
    path.write_text(json.dumps(document | {"routes": [route("GET /", body="old")]}))
    source = read_source(str(path), None, None, out)
    path.write_text(json.dumps(document | {"routes": [route("GET /", body="new")]}))
    job = engine.call(emulator_start(source.entries[0], None)[0])
    watcher = Watcher(engine.client, [source], [job], None, out)
    asyncio.run_coroutine_threadsafe(watcher.look(), engine.loop).result(PATIENCE_S)
    assert get("http://" + job.params["local"]).text == "new"
