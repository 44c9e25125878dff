"""Everything that writes a file, aimed at its own input and at a full disk."""

import asyncio
import json
import os
import resource
import stat
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import psutil
import pytest

from signallab import Lab
from signallab.errors import LabError
from signallab.runtime.outputs import growing_output, write_output
from tests.cli_front.terminal import Ended, running, signallab
from tests.engines import PATIENCE_S
from tests.hosts import QUICK, SIGNALLAB, lab_host
from tests.http_front.test_mcp import assistant
from tests.mcp_front.wire import Wire

OLD = b"what was there before\n"
#: On the full disk a file ends after this many bytes, which is less than any output has.
ROOM = 8
RELAY = ("127.0.0.1:0", "127.0.0.1:9")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@contextmanager
def full_disk(pid=None, room=ROOM):
    process = psutil.Process(pid)
    before = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        process.rlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """A lab host with an API, a recording proxy, a relay and a stored run that read a table."""
    folder = tmp_path_factory.mktemp("outputs")
    with lab_host(folder) as host, Lab(server=host.url, token=host.token) as lab:
        route = {"path": "/", "responses": [{"body": "an answer of some length"}]}
        api = {"protocol": "http", "bind": "127.0.0.1:0", "routes": [route]}
        url = lab.start_emulator(api).url
        proxy = {"protocol": "http", "bind": "127.0.0.1:0", "proxy": url}
        recorder = lab.start_emulator(proxy)
        httpx.get(recorder.url, trust_env=False)
        journey = {
            "type": "journey",
            "id": "visit",
            "data": {"account": {"file": "accounts.csv"}},
            "steps": [{"type": "http", "request": {"url": url + "/?u={{account.user}}"}}],
            "load": {"profile": {"shape": "constant", "rate": 50, "duration_ms": 200}},
        }
        entry = {"request": {"method": "GET", "url": url + "/"}, "response": {"status": 200}}
        files = {
            "accounts.csv": "user\nann\n",
            "test.json": json.dumps({"name": "Visit", "params": {"base": url}, "nodes": [journey]}),
            "site.har": json.dumps({"log": {"entries": [entry]}}),
            "proxy.json": json.dumps(proxy),
            "tls.json": json.dumps(api | {"tls": True}),
            "profile.json": '{"loss": 0.1}',
            "body.txt": "a body",
            "token.txt": host.token,
        }
        for name, text in files.items():
            (folder / name).write_text(text)
        run = lab.run(folder / "test.json")
        files["report.html"] = (host.data_dir / "runs" / run.name).read_text()
        relay = lab.start_relay(*RELAY, capture=True)
        names = {"url": url, "run": run.name, "relay": relay.job.id, "host": host.url}
        yield SimpleNamespace(
            host=host, lab=lab, files=files, names=names, relay=relay, recorder=recorder
        )


@pytest.fixture
def folder(bench, tmp_path):
    for name, text in bench.files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def command(bench, folder, line, **options):
    args = line.format(**bench.names).split()
    if args[0] != "import":
        args += ["--server", bench.host.url, "--token-file", "token.txt"]
    with running(*args, "--json", cwd=folder, **options) as process:
        if "proxy.json -o old" in line:
            httpx.get(f"http://{process.until(type='started')['local']}/", trust_env=False)
            return process.end()
        out, err = process.communicate(timeout=PATIENCE_S)
    return Ended(process.returncode, out, err)


@pytest.mark.parametrize(
    "line",
    [
        "import site.har -o site.har --replace",
        "report {run} -o accounts.csv",
        "report report.html -o report.html",
        "run test.json --report test.json",
        "run test.json --junit accounts.csv",
        "load {url} --rate 1 --body @body.txt --report body.txt",
        "capacity {url} --threshold p95_ms<9 --max-rate 9 --body @body.txt --junit body.txt",
        "gate test.json --a {url} --b {url} --junit test.json",
        "gate test.json --a {url} --b {url} --markdown accounts.csv",
        "send http POST {url} --body @body.txt -o body.txt",
        "emulate proxy.json -o proxy.json --replace",
        "emulate tls.json --ca-out tls.json",
        "relay 127.0.0.1:0 127.0.0.1:9 --profile profile.json --capture profile.json",
        "traffic {relay} -o token.txt",
    ],
)
def test_a_command_never_writes_over_its_input(bench, folder, line):
    before = contents(folder)
    ended = command(bench, folder, line)
    assert (ended.code, ended.error["code"]) == (2, "file.is_input")
    assert contents(folder) == before


@pytest.mark.parametrize(
    "line",
    [
        "import site.har -o old --replace",
        "report {run} -o old",
        "run test.json --report old",
        "load {url} --rate 50 --seconds 0.1 --junit old",
        "capacity {url} --threshold p95_ms<9 --max-rate 20 --trial-seconds 0.2 --junit old",
        "gate {url} {url} --junit old",
        "gate {url} {url} --markdown old",
        "send http GET {url} -o old",
        "emulate proxy.json -o old --replace",
        "emulate tls.json --ca-out old",
        "relay 127.0.0.1:0 127.0.0.1:9 --capture old",
        "traffic {relay} -o old",
    ],
)
def test_on_a_full_disk_a_command_leaves_the_old_file(bench, folder, line):
    (folder / "old").write_bytes(OLD)
    before = contents(folder)
    ended = command(bench, folder, line, limits={resource.RLIMIT_FSIZE: (ROOM, ROOM)})
    assert (ended.code, ended.of_type("error")[-1]["error"]["code"]) == (3, "file.unwritable")
    assert contents(folder) == before


def test_saving_on_a_full_disk_leaves_the_saved_experiment(bench):
    bench.lab.save("kept", QUICK)
    before = contents(bench.host.data_dir / "experiments")
    engine = psutil.Process(bench.host.process.pid).children()[0]
    with full_disk(engine.pid), pytest.raises(LabError) as refused:
        bench.lab.save("kept", QUICK | {"name": "Another"}, replace=True)
    assert refused.value.code == "file.unwritable"
    assert contents(bench.host.data_dir / "experiments") == before


def test_the_tools_keep_their_inputs_and_the_old_file(bench, folder):
    (folder / "old").write_bytes(OLD)
    before, run = contents(folder), bench.names["run"]
    har, test, old = (str(folder / name) for name in ("site.har", "test.json", "old"))
    table = str(folder / "accounts.csv")
    with Wire(SIGNALLAB, "mcp", *bench.host.options) as tools:
        for tool, arguments in [
            ("import_document", {"file": har, "output_file": har}),
            ("save_experiment", {"name": "a", "file": test, "output_file": test}),
            ("save_experiment", {"name": "a", "file": test, "output_file": table}),
            ("export_run", {"name": run, "file": table}),
        ]:
            assert tools.fail(tool, **arguments, replace=True)["error"]["code"] == "file.is_input"
        for tool, arguments in [
            ("import_document", {"file": har, "output_file": old}),
            ("save_experiment", {"name": "a", "file": test, "output_file": old}),
            ("export_run", {"name": run, "file": old, "format": "md"}),
            ("emulator_recording", {"job_id": bench.recorder.job.id, "file": old}),
        ]:
            with full_disk(tools.process.pid):
                refused = tools.fail(tool, **arguments, replace=True)
            assert refused["error"]["code"] == "file.unwritable"
    assert contents(folder) == before


def test_python_keeps_a_runs_table_and_the_old_file(bench, folder):
    (folder / "old.md").write_bytes(OLD)
    before, run = contents(folder), bench.names["run"]
    with pytest.raises(LabError, match="is an input"):
        bench.lab.export(run, folder / "accounts.csv")
    for write in (lambda path: bench.lab.export(run, path), bench.relay.save_capture):
        with pytest.raises(LabError) as refused, full_disk():
            write(folder / "old.md")
        assert refused.value.code == "file.unwritable"
    assert contents(folder) == before


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_known_under_another_name(folder, link):
    link(folder / "site.har", folder / "other.json")
    ended = signallab("import", "site.har", "-o", "other.json", "--replace", "--json", cwd=folder)
    assert ended.error["code"] == "file.is_input"


def test_a_document_is_replaced_only_when_asked(bench, folder):
    for line in ("import site.har -o body.txt", "emulate proxy.json -o body.txt"):
        assert command(bench, folder, line).error["code"] == "file.exists"
    assert command(bench, folder, "import site.har -o body.txt --replace").code == 0
    assert "nodes" in json.loads((folder / "body.txt").read_text())


def test_an_export_replaces_an_earlier_one_but_no_document(bench, folder):
    run = bench.names["run"]
    assert bench.lab.export(run, folder / "a.csv") == bench.lab.export(run, folder / "a.csv")
    (folder / "prices.csv").write_text("item,price\ntea,3\n")
    (folder / "other.yaml").write_text("nodes: []\n")
    for name in ("prices.csv", "other.yaml"):
        with pytest.raises(LabError, match="holds a document"):
            bench.lab.export(run, folder / name)


def test_a_link_is_followed_and_a_mode_is_kept(tmp_path):
    (tmp_path / "real").write_bytes(OLD)
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    write_output(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink() and mode(tmp_path / "real") == 0o640
    assert contents(tmp_path) == {"real": b"new", "link": b"new"}


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=write_output, args=(tmp_path / "pipe", b"through"))
    writer.start()
    assert (tmp_path / "pipe").read_bytes() == b"through"
    writer.join()
    assert (tmp_path / "pipe").is_fifo()


def test_stdout_is_appended_to_where_the_shell_has_opened_a_file(folder):
    (folder / "log").write_bytes(OLD)
    with (
        (folder / "log").open("ab") as log,
        running("import", "site.har", "-o", "/dev/stdout", cwd=folder, stdout=log) as process,
    ):
        assert process.wait(PATIENCE_S) == 0
    assert (folder / "log").read_bytes().startswith(OLD + b"{")


def test_a_file_that_cannot_be_renamed_over_is_written_in_place(tmp_path, monkeypatch):
    def busy(*_):
        raise OSError(16, "Device or resource busy")

    (tmp_path / "mounted").write_bytes(OLD)
    monkeypatch.setattr(os, "replace", busy)
    for data in (OLD * 2, b"short"):
        write_output(tmp_path / "mounted", data)
        assert contents(tmp_path) == {"mounted": data}


def test_a_growing_file_ends_with_a_whole_piece(tmp_path):
    with pytest.raises(LabError), growing_output(tmp_path / "a") as append, full_disk():
        append(b"fits")
        append(b"does not fit")
    assert contents(tmp_path) == {"a": b"fits"}


def test_a_capture_is_private_even_in_place_of_a_public_file(bench, folder):
    for line in ("traffic {relay} -o old", "relay 127.0.0.1:0 127.0.0.1:9 --capture old --for 0"):
        (folder / "old").write_bytes(OLD)
        (folder / "old").chmod(0o644)
        assert command(bench, folder, line).code == 0
        assert mode(folder / "old") == 0o600 and not list(folder.glob(".*"))


def test_the_data_folder_is_private_and_its_exports_are_bounded(tmp_path):
    async def export(host, run):
        async with assistant(host) as client:
            await client.call_tool("export_run", {"name": run, "format": "md"})

    with (
        lab_host(tmp_path, "--keep-runs", "2") as host,
        Lab(server=host.url, token=host.token) as lab,
    ):
        run = lab.run(QUICK).name
        assert mode(host.data_dir) == 0o700
        exports = host.data_dir / "exports"
        exports.mkdir()
        for age, name in enumerate(["baseline.md", "run-1-1.md", "run-2-2.md"]):
            (exports / name).touch()
            os.utime(exports / name, (age, age))
        asyncio.run(export(host, run))
        newest = run.replace(".json", ".md")
        assert sorted(contents(exports)) == sorted(["baseline.md", "run-2-2.md", newest])
