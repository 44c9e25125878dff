"""The lab host's /mcp, through the official clients."""

import asyncio
import json
import os
import shlex
import subprocess
from contextlib import asynccontextmanager

import httpx
import pytest

from bench.peers import program
from mcp_front.tools import LAB
from tests.engines import PATIENCE_S, document
from tests.hosts import EMULATOR, QUICK, SIGNALLAB, TOKEN, lab_host, start
from tests.node import NODE, package


@asynccontextmanager
async def assistant(host, **options):
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with (
        httpx.AsyncClient(headers=headers, trust_env=False, timeout=PATIENCE_S) as http,
        Client(streamable_http_client(f"{host.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def test_the_typescript_client_runs_a_load_with_progress_and_cancels_one(host, remote):
    package("@modelcontextprotocol/sdk")
    local = start(remote, "emulator_start", emulator=EMULATOR).params["local"]
    command = [program("node"), NODE / "http_client.mjs", f"{host.url}/mcp", f"http://{local}/"]
    env = os.environ | {"TOKEN": TOKEN}
    seen = json.loads(subprocess.check_output(command, env=env, timeout=2 * PATIENCE_S))
    [load] = [step["load"] for step in seen["whole"]["steps"] if "load" in step]
    assert (seen["refusal"], seen["whole"]["outcome"]) == (401, "passed")
    assert load["ok"] + load["missed"] == 60
    assert any("under load" in message for message in seen["progress"])
    cancelled = seen["cancelled"]
    assert (cancelled["state"], cancelled["started_by"]) == ("stopped", "typescript@127.0.0.1")


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_tools_reports_and_prompts(host, api, mode):
    from mcp import MCPError

    async def drive():
        async with assistant(host, mode=mode) as client:
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == [tool.name for tool in LAB.tools]
            assert {"Send HTTP", "Run load"} < {tool.title for tool in tools}

            ran = await client.call_tool("run_experiment", {"document": QUICK})
            name = ran.structured_content["name"]
            [uri] = [
                each.uri for each in (await client.list_resources()).resources if each.name == name
            ]
            report = json.loads((await client.read_resource(uri)).contents[0].text)
            assert (report["version"], report["outcome"]) == (5, "passed")
            with pytest.raises(MCPError, match="name"):
                await client.read_resource("signallab://runs/..%2Ftoken")

            exported = await client.call_tool("export_run", {"name": name})
            saved = api.get("/api/files", params={"path": exported.structured_content["path"]})
            assert saved.headers["Content-Disposition"].startswith("attachment")
            assert "<h1>Test" in saved.text

            for prompt in (await client.list_prompts()).prompts:
                given = {prompt.arguments[0].name: "{this} one"}
                [message] = (await client.get_prompt(prompt.name, given)).messages
                assert ": {this} one\n" in message.content.text
            with pytest.raises(MCPError, match="load_test, find_regression, mock_api"):
                await client.get_prompt("other")

    asyncio.run(drive())


def test_no_tool_opens_a_path_that_the_client_names(host, tmp_path):
    private = tmp_path / "private.json"
    private.write_text(json.dumps(QUICK))
    steps = [{"type": "log", "message": "{{row.name}}"}]
    journey = document({"type": "journey", "data": {"row": {"file": str(private)}}, "steps": steps})
    calls = [
        ("run_experiment", {"file": str(private)}),
        ("list_signals", {"library": str(private)}),
        ("list_emulators", {"library": str(tmp_path / "missing.json")}),
        ("validate_experiment", {"document": journey}),
        ("run_load", {"url": host.url, "rate": 1, "seconds": 1, "data": str(private)}),
        ("run_load", {"curl": f"curl -d @{private} {host.url}", "rate": 1, "seconds": 1}),
        ("import_document", {"text": "curl http://127.0.0.1/", "output_file": str(tmp_path / "a")}),
        ("send_http", {"url": host.url, "multipart": [{"name": "a", "file": str(private)}]}),
        ("send_http", {"url": host.url, "tls": {"ca_file": str(private)}}),
    ]

    async def drive():
        async with assistant(host) as client:
            for tool in (await client.list_tools()).tools:
                assert not {"file", "library"} & tool.input_schema["properties"].keys()
            assert not (await client.call_tool("list_emulators", {})).is_error
            return [await client.call_tool(*call) for call in calls]

    codes = [result.structured_content["error"]["code"] for result in asyncio.run(drive())]
    assert codes == ["file.on_host"] * len(calls)


def test_a_stopping_host_answers_the_call_under_way(tmp_path):
    async def drive(host):
        async def stop(_progress, _total, message):
            if "delay" in message:  # Earlier progress may come before the run has begun.
                host.process.terminate()

        arguments = {"document": document({"type": "delay", "ms": 60_000})}
        async with assistant(host, mode="legacy") as client:
            await client.list_tools()  # The SDK would otherwise ask for them after the call.
            result = await client.call_tool("run_experiment", arguments, progress_callback=stop)
            return result.structured_content, await asyncio.to_thread(host.process.wait, PATIENCE_S)

    with lab_host(tmp_path) as host:
        result, status = asyncio.run(drive(host))
    assert (result.get("outcome"), status) == ("stopped", 0)
    assert host.log.splitlines()[-1].endswith("Stopping")


def test_the_set_up_names_the_url_but_never_the_token(monkeypatch):
    monkeypatch.setenv("SIGNALLAB_TOKEN", TOKEN)

    def printed(client):
        flags = ["--print-config", client, "--http", "--server", "https://lab.test:1430/"]
        return subprocess.check_output([SIGNALLAB, "mcp", *flags], text=True)

    url, bearer = "https://lab.test:1430/mcp", "Bearer <the lab host's token>"
    entry = {"type": "http", "url": url, "headers": {"Authorization": bearer}}
    assert json.loads(printed("vscode")) == {"servers": {"signallab": entry}}
    words = ["--transport", "http", "signallab", url, "--header", f"Authorization: {bearer}"]
    assert shlex.split(printed("claude-code")) == ["claude", "mcp", "add", *words]


@pytest.mark.parametrize("method", ["GET", "POST", "DELETE"])
def test_a_foreign_origin_is_refused_whatever_the_method(host, method):
    headers = {"Authorization": f"Bearer {TOKEN}", "Origin": "http://elsewhere.test"}
    answer = httpx.request(method, f"{host.url}/mcp", headers=headers, trust_env=False)
    assert answer.status_code == 403 and "auth.origin" in answer.text


def test_a_batch_is_taken_in_the_versions_that_have_them(api):
    def post(message, **headers):
        accept = {"Accept": "application/json, text/event-stream"}
        return api.post("/mcp", json=message, headers=accept | headers)

    def request(number, method, **params):
        return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}

    client = {"capabilities": {}, "clientInfo": {"name": "old", "version": "1"}}
    opened = post(request(0, "initialize", protocolVersion="2025-03-26", **client))
    session = {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]}
    ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    assert post([ready], **session).status_code == 202
    batch = [request(1, "tools/call", name="list_jobs"), 7, request(2, "prompts/list")]
    jobs, invalid, prompts = post(batch, **session).json()
    assert (jobs["id"], jobs["result"]["isError"], invalid["error"]["code"]) == (1, False, -32600)
    assert all(each["description"] for each in prompts["result"]["prompts"])
    assert post(batch, **session, **{"MCP-Protocol-Version": "2025-06-18"}).status_code == 400
    assert post(batch * 34, **session).status_code == 400
    assert post(batch, **{"Mcp-Session-Id": "gone"}).status_code == 404
