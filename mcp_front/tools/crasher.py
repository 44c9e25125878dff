"""The probe's crasher fixture: the lab, and three tools around services that die."""

from dataclasses import replace

from mcp_front.tool import Arguments, ToolCall, ToolResult, tool
from mcp_front.tools import LAB
from signallab.commands.jobs import JobsEnded
from signallab.commands.probe import CrashDelay, CrasherStart
from signallab.protocols.http.commands import HttpRequest
from signallab.protocols.http.request import Request


class StartCrasher(Arguments, rename="camel"):
    """The arguments of `startCrasher`: how long the service lives before it crashes."""

    delay_seconds: CrashDelay = 30


class Poke(Arguments):
    """The arguments of `poke`: the URL of the service to try."""

    url: str


@tool(name="startCrasher")
async def start_crasher(arguments: StartCrasher, call: ToolCall) -> ToolResult:
    """Start a healthy HTTP service that crashes after delaySeconds."""
    return await _start(CrasherStart(arguments.delay_seconds), call)


@tool(name="startDoomed")
async def start_doomed(_: Arguments, call: ToolCall) -> ToolResult:
    """Start a service that dies before it is ready."""
    return await _start(CrasherStart(doomed=True), call)


@tool()
async def poke(arguments: Poke, call: ToolCall) -> ToolResult:
    """Say whether a service still answers."""
    response = await call.client.call(HttpRequest(Request(url=arguments.url, timeout_ms=2000)))
    if response.status:
        return ToolResult({"alive": True, "status": response.status})
    ended = await call.client.call(JobsEnded())
    job = next((job for job in ended if job.params.get("url") == arguments.url.rstrip("/")), None)
    if job is None:
        return ToolResult({"alive": False, "error": response.problem})
    return ToolResult({"alive": False, "job_id": job.id, "error": job.error or response.problem})


async def _start(task: CrasherStart, call: ToolCall) -> ToolResult:
    job = await call.client.call(task)
    return ToolResult({"job_id": job.id, "url": job.params["url"]})


LAB_WITH_CRASHER = replace(LAB, tools=[*LAB.tools, start_crasher, start_doomed, poke])
