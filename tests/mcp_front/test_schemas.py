"""After a deliberate change, `python -m tests.mcp_front.test_schemas` stores the new list."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

from cli_front.probe.lint import lint
from mcp_front.schemas import listing
from mcp_front.tools import LAB
from signallab.protocols.sending import declarations

STORED = Path(__file__).with_name("tools.json")


def test_the_tool_list_is_the_stored_one(embedded):
    assert embedded.request("tools/list")["result"]["tools"] == json.loads(STORED.read_text())


def test_every_schema_is_valid_and_loads_in_every_client():
    listed = list(map(listing, LAB.tools))
    for tool in listed:
        Draft202012Validator.check_schema(tool["inputSchema"])
    assert lint(listed, []) == []


def test_the_tool_list_stays_small_enough_to_send_with_every_message():
    room = 23_000 + 1000 * len(declarations())  # Each protocol brings a tool.
    assert len(json.dumps(list(map(listing, LAB.tools)), separators=(",", ":"))) < room


def test_an_argument_that_two_tools_share_is_described_once():
    listed = {tool.name: listing(tool) for tool in LAB.tools}
    load, search = (
        listed[name]["inputSchema"]["properties"] for name in ("run_load", "find_capacity")
    )
    assert "run_load" in listed["find_capacity"]["description"]
    assert "description" in load["url"] and search["url"] == {"type": "string"}
    assert search["max_rate"]["description"] == "per second"


if __name__ == "__main__":
    STORED.write_text(json.dumps(list(map(listing, LAB.tools)), indent=1) + "\n")
