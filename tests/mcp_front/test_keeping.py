"""Importing, saving, gating and exporting, as a model does them."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.engines import document, eventually
from tests.mcp_front.wire import lab_wire


def serve(lab, **delays):
    routes = [
        {"path": f"/{name}/*", "responses": [{"delay_ms": ms}]} for name, ms in delays.items()
    ]
    emulator = {"protocol": "http", "bind": "127.0.0.1:0", "routes": routes}
    return lab.call("start_emulator", emulator=emulator)["url"]


def params_of(run):
    return json.loads(Path(run["report_path"]).read_text())["params"]


def test_an_import_is_saved_listed_and_run_by_its_name(lab):
    line = "curl https://shop.test/items/1"
    lab.call("import_document", text=line, base_url=serve(lab, items=0), save_as="one-item")
    assert "one-item" in [each["name"] for each in lab.call("list_templates")["saved"]]
    ran = lab.call("run_experiment", template="one-item")
    assert ran["outcome"] == "passed"
    assert lab.call("run_experiment", template=ran["name"])["seed"] == ran["seed"]
    assert (
        lab.fail("run_experiment", template="one-itme")["error"]["params"]["nearest"] == "one-item"
    )


def test_saving_replaces_nothing_unasked_and_takes_no_path(embedded):
    first, second = (document({"type": "delay", "ms": ms}) for ms in (1, 2))
    embedded.call("save_experiment", name="pause", document=first)
    for name, code in (("pause", "exists"), ("../pause", "name_invalid"), ("empty", "is_template")):
        refused = embedded.fail("save_experiment", name=name, document=second)
        assert refused["error"]["code"] == f"saved.{code}"
    assert embedded.call("get_template", name="pause")["document"] == first
    embedded.call("save_experiment", name="pause", document=second, replace=True)
    assert embedded.call("get_template", name="pause")["document"] == second


def test_a_stopped_load_gives_its_numbers_and_can_be_exported(embedded, tmp_path):
    url = f"{serve(embedded, a=0)}/a/1"
    headers = {"Authorization": "Bearer typed-by-hand"}
    begun = embedded.call(
        "run_load", url=url, headers=headers, rate=100, seconds=600, background=True
    )

    def sent(result):
        return sum(step.get("load", {}).get("sent", 0) for step in result["steps"])

    eventually(lambda: sent(embedded.call("get_run", job_id=begun["job_id"], wait_seconds=0.1)))
    stopped = embedded.call("stop_job", id=begun["job_id"])
    assert (stopped["stopped"], stopped["outcome"]) == (True, "stopped")
    assert "failed" not in [step["state"] for step in stopped["steps"]]
    report = Path(stopped["report_path"]).read_text()
    assert "typed-by-hand" not in report
    assert "Bearer {{secret.TOKEN}}" in report
    path = tmp_path / "seconds.csv"
    embedded.call("export_run", name=stopped["name"], file=str(path))
    rows = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    assert sum(int(row["sent"]) for row in rows) == sent(stopped) > 0
    assert (
        embedded.fail("export_run", name=stopped["name"], file=str(path))["error"]["code"]
        == "file.exists"
    )


def test_the_gate_names_the_step_that_got_slower_and_is_stored(embedded, tmp_path):
    url = serve(embedded, old=1, new=150)
    steps = [
        {"id": "browse", "type": "http", "request": {"url": f"{url}/old/items"}},
        {"id": "pay", "type": "http", "request": {"url": "{{base}}/pay"}},
    ]
    load = {"profile": {"shape": "users", "users": 2, "duration_ms": 60_000}}
    shop = document(
        {"type": "journey", "steps": steps, "load": load}, name="Gated", params={"base": url}
    )
    sides = {"a": f"base={url}/old", "b": f"{url}/new"}
    result = embedded.call(
        "gate", document=shop, **sides, seconds=0.2, metrics=["p50_ms"], tolerance=300
    )
    assert result["verdict"] == "regression"
    assert "pay p50_ms" in result.text.splitlines()[0]
    assert [run["name"] for run in embedded.call("list_runs", experiment="Gated")["runs"]] == [
        result["name"]
    ]
    last = embedded.call("get_run", name="last")
    assert (last["outcome"], last["findings"]) == ("failed", result["findings"])
    for ending in ("md", "html", "csv", "xml"):
        embedded.call("export_run", name="last", file=str(tmp_path / f"gate.{ending}"))
        assert "p50_ms" in (text := (tmp_path / f"gate.{ending}").read_text())
        assert "regression" in text
    embedded.call("export_run", name="last", file=str(tmp_path / "gate.csv"), replace=True)
    embedded.call(
        "save_experiment", template="last", name="gated", output_file=f"{tmp_path}/g.json"
    )
    saved = json.loads((tmp_path / "g.json").read_text())
    assert (saved["nodes"][0]["load"], saved["params"][0]["value"]) == (load, f"{url}/new")
    refused = embedded.fail("compare_runs", a=result["name"], b=result["name"])
    assert refused["error"]["code"] == "comparison.is_gate"


def test_a_strict_gate_fails_when_it_is_inconclusive(embedded):
    url = f"{serve(embedded, old=1, new=1)}/old/items"
    result = embedded.call("gate", a=url, b=url, rate=50, max_seconds=1, strict=True)
    assert (result["verdict"], result["outcome"]) == ("inconclusive", "failed")


def test_a_run_is_found_as_the_last_or_by_its_experiment(lab):
    def ran(name):
        pause = document({"type": "delay", "ms": 1}, name=name)
        return lab.call("run_experiment", document=pause)["name"]

    _, wanted, newest = ran("GET /a: twice"), ran("GET /a: twice"), ran("Another")
    assert lab.call("get_run", name="last")["name"] == newest
    for name in ("GET /a: twice", "last:1:GET /a: twice", wanted):
        assert lab.call("get_run", name=name)["name"] == wanted
    assert lab.fail("get_run", name="Never ran")["error"]["code"] == "runs.not_found"


def test_an_ending_that_is_no_format_is_not_passed_off_as_one(embedded, tmp_path):
    name = embedded.call("run_experiment", document=document({"type": "delay", "ms": 1}))["name"]

    def export(file, **options):
        result = embedded.call("export_run", name="last", file=str(tmp_path / file), **options)
        content = (tmp_path / file).read_text()
        assert name.removesuffix(".json") in content
        return content.startswith("<!doctype"), [w["code"] for w in result.get("warnings", ())]

    assert export("test.yaml") == (True, ["mcp.exported_page"])
    assert export("page.HTML", format="md") == (True, [])
    assert export("notes.txt", format="md") == (False, [])


def test_a_missing_secret_names_the_folder_that_is_read_at_the_next_run(tmp_path, remote):
    needy = document({"type": "log", "message": "{{secret.LATE}}"})
    with lab_wire(tmp_path / "data", "--secrets-dir", tmp_path) as own:
        refused = own.fail("run_experiment", document=needy)
        assert f"The secrets folder is {tmp_path}." in refused["advice"]
        assert refused["advice"] in refused.text
        (tmp_path / "LATE").write_text("written meanwhile")
        assert own.call("run_experiment", document=needy)["outcome"] == "passed"
    assert "folder" not in remote.fail("run_experiment", document=needy)["advice"]


def test_a_missing_secret_is_said_once_however_many_steps_use_it(embedded):
    logs = ({"type": "log", "message": f"{{{{secret.{name}}}}}"} for name in ("A", "B", "A"))
    refused = embedded.fail("run_experiment", document=document(*logs))
    assert refused.text.count("[secret.missing]") == 2
    assert len(refused["problems"]) == 3


def test_the_last_run_is_a_template_unless_one_is_saved_as_last(tmp_path):
    first, second = (document({"type": "delay", "ms": ms}) for ms in (1, 2))
    with lab_wire(tmp_path) as own:
        assert own.fail("get_template", name="last")["error"]["code"] == "templates.not_found"
        own.call("run_experiment", document=first)
        assert own.call("get_template", name="last")["document"] == first
        own.call("save_experiment", name="last", template="last")
        own.call("run_experiment", document=second)
        assert own.call("get_template", name="last")["document"] == first


@pytest.mark.parametrize(
    "settings",
    [
        {"params": {"a": "given"}},
        {"params": {"a": "given"}, "profile": ""},
        {"params": {"b": 7}, "profile": "other"},
        {"profile": "other"},
    ],
    ids=str,
)
def test_a_saved_run_keeps_its_parameters_and_profile(embedded, tmp_path, settings):
    profiles = [{"name": name, "values": {"a": name}} for name in ("usual", "other")]
    logging = document({"type": "log", "message": "{{a}} {{b}}"}, params={"a": "1", "b": "2"})
    logging |= {"profiles": profiles, "profile": "usual"}
    ran = embedded.call("run_experiment", document=logging, **settings)
    file = str(tmp_path / "kept.yaml")
    saved = embedded.call(
        "save_experiment", name="kept", template=ran["name"], output_file=file, replace=True
    )
    assert saved["path"] == file
    for source in ({"template": "kept"}, {"file": file}):
        assert params_of(embedded.call("run_experiment", **source)) == params_of(ran)


def test_saving_overwrites_no_file_unasked(embedded, tmp_path):
    file = tmp_path / "mine.json"
    file.write_text("mine")
    refused = embedded.fail("save_experiment", name="e", template="empty", output_file=str(file))
    assert (refused["error"]["code"], file.read_text()) == ("file.exists", "mine")


def test_a_run_is_exported_as_junit(lab, tmp_path):
    wrong = {"id": "check", "type": "assert_value", "value": "1", "expected": "2"}
    name = lab.call("run_experiment", document=document(wrong))["name"]
    for options in ({"file": str(tmp_path / "run.XML")}, {"format": "junit"}):
        result = lab.call("export_run", name=name, **options)
        assert result["path"].lower().endswith(".xml")
        assert "warnings" not in result
        failed = ElementTree.parse(result["path"]).findall(".//testcase[failure]")
        assert [case.get("name") for case in failed] == ["check"]
