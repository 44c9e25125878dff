"""The server through the official clients."""

import asyncio
import json
import os
import subprocess

import pytest

from bench.peers import nginx, program
from tests.hosts import SIGNALLAB
from tests.mcp_front.wire import TOOL_NAMES
from tests.node import NODE, package


def sdk_client(folder, **options):
    from mcp import Client, StdioServerParameters

    args = ["mcp", "--data-dir", str(folder)]
    return Client(StdioServerParameters(command=SIGNALLAB, args=args, env=os.environ), **options)


def test_a_fast_load_shows_progress_is_counted_exactly_and_is_compared(tmp_path):
    progress = []

    async def note(_progress, _total, message):
        progress.append(message)

    async def drive(url):
        # Other tests share the cores, and without a threshold on them missed requests fail a run.
        thresholds = ["error_rate<=0", "missed<15000"]
        load = {"url": url, "rate": 10_000, "seconds": 1.5, "thresholds": thresholds}
        async with sdk_client(tmp_path) as client:
            runs = [
                (
                    await client.call_tool("run_load", load, progress_callback=note)
                ).structured_content
                for _ in range(2)
            ]
            names = {"a": runs[0]["name"], "b": runs[1]["name"]}
            return runs, (await client.call_tool("compare_runs", names)).structured_content

    with nginx(log=True) as server:
        runs, comparison = asyncio.run(drive(server.url))
        served = len(server.requests())
    loads = [step["load"] for run in runs for step in run["steps"] if "load" in step]
    assert [run["outcome"] for run in runs] == ["passed", "passed"]
    assert [load["sent"] + load["missed"] for load in loads] == [15_000, 15_000]
    assert [load["planned"] for load in loads] == [15_000, 15_000]
    assert comparison["steps"][0]["sent"] == [load["sent"] for load in loads]
    assert sum(load["sent"] for load in loads) == served
    assert sum(message.startswith("load: under load") for message in progress) >= 2


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_both_eras_of_the_protocol(tmp_path, mode):
    async def drive():
        async with sdk_client(tmp_path, mode=mode) as client:
            return await client.list_tools(), await client.call_tool("get_template", {})

    listed, refused = asyncio.run(drive())
    assert [tool.name for tool in listed.tools] == TOOL_NAMES
    assert refused.is_error and refused.structured_content["error"]["code"] == "mcp.arguments"


def test_the_typescript_client_lists_the_tools_and_runs_with_progress(tmp_path):
    package("@modelcontextprotocol/sdk")
    command = [program("node"), NODE / "client.mjs", SIGNALLAB, "mcp", "--data-dir", tmp_path]
    seen = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert seen["tools"] == TOOL_NAMES
    assert seen["outcome"] == "passed"
    assert "pause: running" in seen["progress"]
