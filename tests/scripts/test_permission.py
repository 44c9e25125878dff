"""Code runs only where its owner asked: every route into `serve` and `mcp` refuses it."""

import json
import shutil

import httpx
import msgspec
import pytest

from signallab import Lab, LabError
from signallab.documents.attaching import attach
from signallab.experiments.experiment import Experiment
from signallab.experiments.validation import validate
from tests.cli_front.terminal import signallab
from tests.engines import PATIENCE_S, document
from tests.hosts import TOKEN, lab_host
from tests.mcp_front.wire import lab_wire

LOAD = {"profile": {"shape": "users", "users": 1, "duration_ms": 100}, "count": 1}
REQUEST = {"url": "http://127.0.0.1:1/"}


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    """A script that leaves the file `ran` beside itself as soon as it is imported."""
    path = tmp_path_factory.mktemp("code") / "mark.py"
    mark = f"open({str(path.with_name('ran'))!r}, 'w').close()"
    path.write_text(f"{mark}\nasync def journey(user): ...\n")
    return path


@pytest.fixture(autouse=True)
def nothing_has_run(code):
    code.with_name("ran").unlink(missing_ok=True)
    yield
    assert not code.with_name("ran").exists()


def has_run(code):
    code.with_name("ran").unlink()
    return True


def attached(node):
    return msgspec.to_builtins(attach(document(node), Experiment))


def scripted(code):
    return attached({"type": "journey", "script": str(code), "load": LOAD})


@pytest.fixture(scope="module")
def stored(tmp_path_factory, code):
    """A data folder with a saved script and a run of it, which its owner has left there."""
    folder = tmp_path_factory.mktemp("stored")
    with Lab(data_dir=folder / "data") as lab:
        lab.save("kept", scripted(code))
        name = lab.run("kept").name
    assert has_run(code)
    return folder, name


@pytest.fixture(scope="module")
def closed_host(stored):
    with lab_host(stored[0], env={"SIGNALLAB_ALLOW_CODE": "1"}) as host:
        yield host


def places(call):
    step = {"type": "python", "call": call}
    hooked = {"type": "http", "request": REQUEST, "before": call}
    pause = {"type": "delay", "ms": 1}
    nested = {"type": "choose", "options": [{"steps": [{"type": "group", "steps": [hooked]}]}]}
    yield from (step, hooked, hooked | {"load": LOAD}, {"type": "journey", "script": call})
    yield {"type": "journey", "script": {"name": "a.py", "text": "async def journey(user): ..."}}
    for key in ("setup", "steps", "teardown"):
        yield from ({"type": "journey", "steps": [pause], key: [each]} for each in (step, nested))


def test_code_is_found_wherever_it_stands_and_validating_runs_none(code):
    for node in places(f"{code}:journey"):
        written = attached(node)
        assert validate(written, allow_code=True).experiment
        for form in (written, json.dumps(written)):
            with pytest.raises(LabError) as refusal:
                validate(form)
            assert refusal.value.code == "script.not_allowed"


def test_the_http_api_and_the_page_refuse_it(closed_host, code, stored):
    written, more = scripted(code), {"allow_code": True, "allowCode": True}
    asked = [
        ("/api/run", {"document": written}),
        ("/api/run", {"document": written | more}),
        ("/api/run", {"template": "kept"}),
        ("/api/start", {"document": written}),
        ("/api/start", {"template": "kept"}),
        ("/api/invoke/experiment_start", {"document": written}),
        ("/api/invoke/experiment_check", {"document": written}),
        ("/api/invoke/experiment_save", {"name": "planted", "document": written}),
    ]
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=closed_host.url, headers=headers, timeout=PATIENCE_S) as client:
        for route, body in asked:
            assert "script.not_allowed" in client.post(route, json=body).text, route
        for route, body in [
            ("/api/run", {"document": written} | more),
            ("/api/run", {"template": stored[1]}),
            *((f"/api/invoke/{each}", {}) for each in ("walk", "load_run", "shards_run")),
        ]:
            assert client.post(route, json=body).is_client_error, route
        assert client.get("/api/report", params={"a": stored[1]}).is_success


def test_the_clients_of_a_host_are_refused(closed_host, code, stored):
    with Lab(server=closed_host.url, token=TOKEN) as lab:
        for attempt in (
            lambda: lab.run(code),
            lambda: lab.run("kept"),
            lambda: lab.run(stored[1]),
            lambda: lab.load(code, count=1),
            lambda: lab.find_capacity(code, max_rate=9, thresholds="p50_ms<9"),
            lambda: lab.gate(code, a="n=1", b="n=2"),
            lambda: lab.save("planted", code),
        ):
            with pytest.raises(LabError) as refusal:
                attempt()
            assert refusal.value.code == "script.not_allowed"
        assert lab.report(stored[1]).outcome == "passed"


def test_the_tools_refuse_it(stored, code, tmp_path):
    shutil.copytree(stored[0] / "data", tmp_path / "data")
    with lab_wire(tmp_path / "data") as tools:
        for name, arguments in [
            ("run_experiment", {"document": scripted(code)}),
            ("run_experiment", {"document": scripted(code), "background": True}),
            ("run_experiment", {"file": str(code)}),
            ("run_experiment", {"template": "kept"}),
            ("run_experiment", {"template": stored[1]}),
            ("validate_experiment", {"file": str(code)}),
            ("run_load", {"url": str(code), "count": 1}),
            ("find_capacity", {"url": str(code), "max_rate": 9, "thresholds": ["p50_ms<9"]}),
            ("gate", {"file": str(code), "a": "n=1", "b": "n=2"}),
            ("save_experiment", {"name": "planted", "file": str(code)}),
        ]:
            assert "script.not_allowed" in str(tools.attempt(name, **arguments)), name
        hooked = {"url": REQUEST["url"], "count": 1, "request": {"before": f"{code}:journey"}}
        assert "script.before_misplaced" in str(tools.attempt("run_load", **hooked))
        assert tools.call("get_run", name=stored[1])["outcome"] == "passed"


def test_the_tools_run_it_once_they_are_allowed_to(code, tmp_path):
    with lab_wire(tmp_path, "--allow-code") as tools:
        assert tools.call("validate_experiment", file=str(code))["valid"]
        assert not code.with_name("ran").exists()
        assert tools.call("run_load", url=str(code), count=1)["outcome"] == "passed"
    assert has_run(code)


def test_libraries_imports_and_standing_services_have_no_place_for_it(lab, code, tmp_path):
    call = attached({"type": "python", "call": f"{code}:journey"})["nodes"][0]["call"]
    signal = {"transport": "http", "request": REQUEST | {"before": call}}
    library = {"version": 2, "signals": [{"id": "a", "name": "a", "body": signal}]}
    (tmp_path / "signals.json").write_text(json.dumps(library))
    fired = signallab("fire", "a", "--library", tmp_path / "signals.json")
    assert "“before” belongs to an http node" in fired.err

    emulator = {"protocol": "http", "bind": "127.0.0.1:0", "script": call}
    (tmp_path / "start.json").write_text(json.dumps({"emulators": [emulator]}))
    served = signallab("serve", "--listen", "127.0.0.1:0", "--start", tmp_path / "start.json")
    assert (served.code, "script" in served.err) == (2, True)

    event = [{"listen": "prerequest", "script": {"exec": code.read_text().splitlines()}}]
    item = {"name": "a", "event": event, "request": REQUEST | {"method": "GET", "before": call}}
    info = {"name": "c", "schema": "https://schema.getpostman.com/json/collection/v2.1.0/"}
    (tmp_path / "c.json").write_text(json.dumps({"info": info, "item": [item]}))
    assert validate(lab.import_document(tmp_path / "c.json").document).experiment
