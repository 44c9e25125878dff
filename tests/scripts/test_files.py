"""How a script is named, and what travels with it."""

import shutil

import pytest

from bench.peers import nginx
from signallab import LabError
from signallab.scripts.files import Code, names_a_script
from tests.cli_front.terminal import signallab
from tests.hosts import lab_host


async def visit(user):
    await user.http.get("/echo/from-a-function")


@pytest.mark.parametrize(
    ("name", "is_script"),
    [
        *((each, True) for each in ("a.py", "a.py:f", "x/a.py", "./a.b/c.py", "~/a.py", "/a.py")),
        *((each, False) for each in ("http://a/b.py", "a:80/b.py", "localhost/b.py", "a.b/c.py")),
        ("a.json", False),
    ],
)
def test_a_url_is_no_script(name, is_script):
    assert names_a_script(name) == is_script


def test_only_what_is_imported_travels(script):
    script("import json, signallab\nfrom pack.inner import thing", "helpers.py")
    script("", "pack/__init__.py")
    script("from . import sibling\nthing = 1", "pack/inner.py")
    for name in ("pack/sibling.py", "pack/unused.py", "private.py", "bare/late.py"):
        script("", name)
    path = script("import helpers\ndef f():\n    import bare.late\n")
    carried = {each["name"] for each in Code.read(path)["modules"]}
    assert carried == {"helpers", "pack", "pack.inner", "pack.sibling", "bare.late"}


def test_a_function_of_an_importable_module(lab, shop):
    assert lab.load(visit, count=2, params={"base": shop.url}).passed
    assert len(shop.seen) == 2
    with pytest.raises(LabError) as refusal:
        lab.load(lambda user: None, count=1)
    assert refusal.value.code == "script.not_importable"


def test_scripts_of_one_run_keep_their_own_modules(lab, script):
    nodes = []
    for name in ("one", "two"):
        script(f"NAME = {name!r}", f"{name}/helpers.py")
        source = "import helpers\ndef f(user): user.vars['got'] = helpers.NAME"
        call = f"{script(source, f'{name}/random.py')}:f"
        nodes.append({"id": name, "type": "python", "call": call})
        nodes.append({"id": f"is {name}", "type": "assert_value", "value": "{{got}}"})
        nodes[-1]["expected"] = name
    result = lab.run({"name": "Two", "nodes": nodes})
    assert result.passed, result.error


def test_a_script_that_starts_a_lab_as_it_is_imported_is_stopped(lab, script):
    path = script("import signallab\nsignallab.Lab()\nasync def journey(user): ...")
    assert "__main__" in lab.run(path).error.detail


def test_modules_travel_to_a_host_and_are_saved_there(tmp_path, shop, script):
    script("PATH = '/echo/carried'", "code/bare/paths.py")
    source = "from bare import paths\nasync def journey(user): await user.http.get(paths.PATH)"
    path = script(source, "code/shop.py")
    with lab_host(tmp_path / "host", "--allow-code") as host:
        assert signallab("save", path, "kept", *host.options).code == 0
        shutil.rmtree(path.parent)
        done = signallab("run", "kept", "-p", f"base={shop.url}", *host.options)
    assert (done.code, shop.seen[0][1]) == (0, "/echo/carried"), done.err


def test_each_command_takes_a_script_with_data_and_tls_flags(tmp_path, script, certificates):
    (tmp_path / "rows.csv").write_text("name\nann\n")
    path = script("async def journey(user):\n    await user.http.get(f'/?{user.row[\"name\"]}')\n")
    with nginx(certificate=certificates.server) as server:
        base = f"base={server.url}"
        common = [path, "--data", tmp_path / "rows.csv", "--server-name", "wrong.test", "--json"]
        assert signallab("run", *common, "-p", base).code == 1
        for command in (
            ["run", "-p", base],
            ["load", "-p", base, "--users", "2", "-n", "4", "--threshold", "error_rate<1"],
            ["capacity", "-p", base, "--max-rate=20", "--seconds=0.1", "--threshold=p50_ms<999"],
            ["gate", "--a", base, "--b", base, "--users=1", "--max-seconds=1", "--tolerance=900"],
        ):
            done = signallab(*command, *common, "--insecure")
            assert done.code == 0, (done.out, done.err)
