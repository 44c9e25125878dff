"""Loads and capacity searches from a URL, without a document."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

from msgspec.structs import asdict

from mcp_front.tool import Arguments, ToolCall, ToolResult, shown_as, tool
from mcp_front.tools.arguments import Background, Outputs
from mcp_front.tools.runs import run
from signallab.commands.runs import ExperimentRun
from signallab.commands.steering import LoadSteer, NewSeconds, NewUsers, WhichLoad
from signallab.documents.fields import about
from signallab.documents.load_shapes import RateOrZero
from signallab.experiments.experiment import DEFAULT_TIMEOUT
from signallab.experiments.validation import fitting_timeout
from signallab.load import options
from signallab.load.quick import experiment_for, planned_ms
from signallab.problems import Problem, problem


class RunLoad(options.FixedLoad, Arguments, kw_only=True):
    """The arguments of `run_load`: a load on one URL, which needs `background` if it is long."""

    background: Background = False
    out: Outputs = None

    def faults(self) -> Iterator[Problem]:
        if not (self.has_one_pace or self.sweep):
            yield problem("command.one_of", names=["rate", "max", "users"])
            return
        yield from super().faults()
        is_known = self.seconds or self.stages or self.rate or (self.sweep and not self.count)
        levels = len(self.sweep.levels) if self.sweep else 1
        if is_known and levels * planned_ms(self) > DEFAULT_TIMEOUT * 1000 and not self.background:
            yield problem("mcp.needs_background", field="seconds", max=DEFAULT_TIMEOUT)


class FindCapacity(options.CapacitySearch, Arguments, kw_only=True):
    """The arguments of `find_capacity`: a URL, and at least one threshold that a rate must hold."""

    thresholds: Annotated[options.Thresholds, about(min_length=1)]
    background: Background = False
    out: Outputs = None


class SteerLoad(Arguments):
    """The arguments of `steer_load`: a run, and what its load is to do from now on."""

    job_id: int
    rate: Annotated[RateOrZero | None, shown_as(type="number")] = None
    users: Annotated[NewUsers | None, shown_as(type="integer")] = None
    seconds: NewSeconds | None = None
    node: WhichLoad = ""


@tool()
async def run_load(arguments: RunLoad, call: ToolCall) -> ToolResult:
    """Send requests to a URL at `rate`, with max: true, or from `users`, and measure throughput,
    latency and why requests failed. It fails if a threshold breaks or most requests fail. udp://
    and osc:// measure only the sending. For logins, several steps or secrets, use run_experiment
    with a journey."""
    return await _run(arguments, call)


@tool(like=run_load)
async def find_capacity(arguments: FindCapacity, call: ToolCall) -> ToolResult:
    """Find the highest rate, up to max_rate, at which the thresholds hold. Unless `limited_by` is
    target, capacity_rps means "at least". It runs a dozen or more trials: consider background."""
    return await _run(arguments, call)


@tool()
async def steer_load(arguments: SteerLoad, call: ToolCall) -> ToolResult:
    """Give a load that runs in the background a new rate or users (0 pauses), or length."""
    steered = await call.client.call(LoadSteer(**asdict(arguments)))
    return ToolResult(steered, steered.sentence(call.words), ())


async def _run(arguments: RunLoad | FindCapacity, call: ToolCall) -> ToolResult:
    document, warnings = await asyncio.to_thread(experiment_for, arguments)
    plan = ExperimentRun(document, timeout=await asyncio.to_thread(fitting_timeout, document))
    plan.out = arguments.out
    answer = await run(plan, call, background=arguments.background)
    return replace(answer, warnings=[*warnings, *answer.warnings])
