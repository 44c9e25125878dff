"""The hot modules run compiled where they can, and as Python where they cannot."""

import shutil
import subprocess
import sys

import pytest

from signallab.runtime import accelerator
from tests.fuzzing.comparing import first_difference, outcomes_in
from tests.workers.load.targets import OK, constant, flat_out, http, http_server, outcome, says


@pytest.fixture
def compiled():
    if not accelerator.is_used():
        pytest.skip("the hot modules have not been compiled: make compiled")


def test_the_result_says_which_ran(compiled, either_engine):
    engine, name = either_engine
    with http_server() as server:
        load = outcome(engine, http(server.url, flat_out(200, concurrency=4))).load
    assert load.generator.engine == name
    assert load.ok == load.sent == len(server.requests) > 50
    assert load.received_bytes == 2 * load.sent


def test_a_long_request_is_written_whole(either_engine):
    body = "".join(f"{n:07}," for n in range(400_000))
    with http_server(says(OK)) as server:
        node = http(server.url, constant(10, 200, concurrency=1), method="POST", body=body)
        load = outcome(either_engine[0], node).load
    assert load.ok == len(server.requests) > 0
    assert all(each.endswith(b"\r\n\r\n" + body.encode()) for each in server.requests)


def test_after_an_edit_the_edited_source_runs(compiled, tmp_path):
    def file_of_scope():
        code = "import signallab.templating.scope as s; print(s.__file__)"
        return subprocess.check_output(
            [sys.executable, "-c", code], cwd=tmp_path, text=True
        ).strip()

    for package in ("signallab", "workers"):
        shutil.copytree(accelerator.ROOT / package, tmp_path / package)
    assert file_of_scope().startswith(f"{tmp_path}/signallab/_compiled/")
    with (tmp_path / "workers/engine/user.py").open("a") as source:
        source.write("# An edit.\n")
    assert file_of_scope() == f"{tmp_path}/signallab/templating/scope.py"


def test_compiled_code_reads_odd_input_as_its_source_does(compiled):
    in_python = outcomes_in(1, 6000, compiled=False)
    assert first_difference(in_python, outcomes_in(1, 6000, compiled=True)) is None
    assert len(set(in_python)) > 2000
