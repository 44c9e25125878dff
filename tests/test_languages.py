"""Words change with the language in every front. Codes and keys do not."""

import json
import subprocess
from xml.etree import ElementTree

from signallab.wording import wording
from tests.engines import document
from tests.mcp_front.wire import lab_wire

FAILING = document({"type": "assert_value", "value": "1", "expected": "2"})
FACTS = {"value": "1", "op": "eq", "expected": "2"}


def test_the_command_line_and_junit(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(FAILING))
    command = ["signallab", "run", "a.json", "--junit", "a.xml", "--lang", "ru"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    said = wording("ru").text("assert.value", FACTS)
    assert (done.returncode, said in done.stdout + done.stderr) == (1, True)
    failure = ElementTree.parse(tmp_path / "a.xml").find(".//failure")
    assert (failure.get("type"), said in failure.get("message")) == ("assert.value", True)


def test_the_tools(tmp_path):
    with lab_wire(tmp_path, "--lang", "ja") as lab:
        result = lab.call("run_experiment", document=FAILING)
    words = wording("ja")
    assert (result["outcome"], result["error"]["code"]) == ("failed", "assert.value")
    assert words.text("assert.value", FACTS) in result["error"]["message"]
    assert result["steps"][0]["text"] == words.text("step.start") != "Started"
