"""A script that goes wrong, and a target that does."""

from pathlib import Path

import pytest

from signallab import LabError
from signallab.commands.runs import ExperimentRun
from signallab.load.quick import load_document
from tests.engines import QUICK_HEARTBEAT_S, Engine
from tests.workers.load.targets import http_server


def test_exceptions_are_grouped_by_line_with_one_traceback(lab, shop, script):
    script("def check(n):\n    raise ValueError(f'bad {n}')\n", "rules.py")
    path = script("""
        from rules import check

        async def journey(user):
            answer = await user.http.get("/echo/a", name="get")
            if user.pass_number % 4 == 1:
                check(user.pass_number)
            assert user.pass_number % 4 != 2
    """)
    load = lab.load(path, users=1, count=12, params={"base": shop.url}).loads["load"]
    assert (load.sent, load.failed, load.journeys.failed, load.journeys.completed) == (12, 6, 6, 6)
    failures = {each.status: each for each in load.failures}
    assert {name: each.count for name, each in failures.items()} == {
        "rules.py:2": 3,
        "shop.py:7": 3,
    }
    (sample,) = failures["rules.py:2"].samples
    assert 'File "shop.py", line 6, in journey' in sample.body
    assert sample.body.endswith("ValueError: bad 1") and "workers" not in sample.body
    assert sample.request == f"GET {shop.url}/echo/a"


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("await user.http.get('/echo/a?status=500')", "500"),
        ("assert (await user.http.get('/echo/a?status=500')).status_code == 200", "500"),
        ("await user.http.get(user.params['closed'])", "refused"),
        ("await user.http.get('/echo/a', headers={'a': 'b\\r\\nc: d'})", "node.header_invalid"),
        ("user.http.get('/echo/a')", "script.not_awaited"),
        ("user.params['missing']", "shop.py:2"),
        ("raise SystemExit(0)", "shop.py:2"),
    ],
)
def test_a_broken_pass_never_passes(lab, shop, script, closed_port, line, status):
    path = script(f"async def journey(user):\n    {line}\n")
    params = {"base": shop.url, "closed": f"http://127.0.0.1:{closed_port}"}
    assert not lab.run(path, params=params).passed
    result = lab.load(path, users=2, count=2, params=params)
    load = result.loads["load"]
    assert (result.passed, load.failed, load.journeys.failed) == (False, 2, 2)
    assert status in [each.status for each in load.failures]


def test_a_failed_pass_still_thinks(lab, shop, script):
    path = script("""
        async def journey(user):
            await user.http.get("/echo/a")
            assert user.pass_number == 1
            await user.sleep(0.2)
    """)
    assert lab.load(path, users=1, seconds=0.5, params={"base": shop.url}).loads["load"].sent <= 3


@pytest.mark.parametrize(
    ("source", "code", "place"),
    [
        ("x = 1\nasync def journey(user:\n", "script.syntax", "shop.py:2"),
        ("import broken\nasync def journey(user): ...", "script.syntax", "broken.py:1"),
        ("async def jurney(user): ...", "script.function_missing", None),
        ("async def journey(user): user.secret('UNSET')", "secret.missing", None),
    ],
)
def test_mistakes_are_refused_before_anything_runs(lab, script, source, code, place):
    script("return 1", "broken.py")
    with pytest.raises(LabError) as refusal:
        lab.load(script(source), count=1)
    assert (refusal.value.code, refusal.value.problem.params.get("place")) == (code, place)


def test_a_script_that_cannot_be_imported_sends_nothing(lab, shop, script):
    path = script("import no_such_module\nasync def journey(user): await user.http.get('/echo/')")
    result = lab.load(path, count=1, params={"base": shop.url})
    assert (result.error.code, result.error.params["place"]) == ("script.failed", "shop.py:1")
    assert not shop.seen


def test_secrets_and_tokens_stay_out_of_results(lab, shop, script, secrets):
    (secrets / "KEY").write_text("script-s3cr3t")
    path = script("""
        async def journey(user):
            answer = await user.http.post("/login", json={"name": "a", "password": '5" \\\\a'})
            token = answer.json()["token"]
            print(token)
            open(user.params["out"], "w").write(token)
            raise ValueError(f"{token} {user.secret('KEY')}")
    """)
    params = {"base": shop.url, "out": str(path.with_name("out"))}
    for start in (lab.run, lambda *given, **more: lab.load(*given, count=1, **more)):
        report = Path(start(path, params=params).report_path).read_text()
        assert "ValueError" in report
        assert "script-s3cr3t" not in report and Path(params["out"]).read_text() not in report


def test_a_blocking_call_is_named_as_the_generators_fault(lab, script):
    path = script("""
        import time

        async def journey(user):
            await user.sleep(0)
            time.sleep(0.005)
    """)
    result = lab.load(path, users=2, seconds=1)
    (warning,) = (each for each in result.warnings if each.code == "script.blocking")
    assert (warning.params["place"], result.loads["load"].limited_by) == ("shop.py:5", "generator")


def test_an_endless_loop_or_call_is_named_and_ended(tmp_path, script):
    with Engine(tmp_path, QUICK_HEARTBEAT_S, allow_code=True) as engine:
        for line in ("while True: pass", "import time; time.sleep(999)"):
            path = script(f"async def journey(user):\n    {line}\n")
            result = engine.call(ExperimentRun(load_document(str(path), users=50, seconds=0.5)))
            assert (result.error.code, result.error.params["place"]) == (
                "script.stuck",
                "shop.py:2",
            )
            assert result.loads["load"].limited_by == "generator"


def test_no_wait_keeps_a_load_from_ending_and_cleanup_runs(lab, script, tmp_path):
    path = script(f"""
        import asyncio
        from pathlib import Path

        async def journey(user):
            try:
                await (user.sleep(999) if user.number == 1 else asyncio.Event().wait())
            finally:
                await asyncio.sleep(0)
                Path({str(tmp_path)!r}, f"left-{{user.number}}").touch()

        async def stubborn(user):
            while True:
                try:
                    await (user.sleep(1) if user.number == 1 else asyncio.sleep(999))
                except asyncio.CancelledError:
                    pass
    """)
    for name in (path, f"{path}:stubborn"):
        result = lab.load(name, users=2, seconds=0.2)
        assert (result.error.code, result.loads["load"].journeys.unfinished) == ("load.no_pass", 2)
    assert {each.name for each in tmp_path.glob("left-*")} == {"left-1", "left-2"}


def test_a_time_out_of_the_script_is_the_requests(lab, script):
    path = script("""
        import asyncio

        async def journey(user):
            try:
                async with asyncio.timeout(0.05):
                    await user.http.get("/", name="own")
            except TimeoutError:
                await asyncio.wait_for(user.http.get("/", name="aside"), 0.05)
    """)

    async def never(*_):
        pass

    with http_server(never) as server:
        load = lab.load(path, users=1, count=2, params={"base": server.url}).loads["load"]
    statuses = {each.step: each.statuses for each in load.steps}
    assert statuses == {"own": {"timeout": 2}, "aside": {"timeout": 2}}
