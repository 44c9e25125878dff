"""The gate tool."""

import asyncio
from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import field

from mcp_front.tool import ToolCall, ToolResult, shown_as, tool
from mcp_front.tools.outcomes import gate_outcome
from mcp_front.tools.runs import ExperimentSettings, run_experiment
from signallab.comparison.gate_sentences import progress_line
from signallab.documents.fields import about
from signallab.gate.options import GateOptions
from signallab.gate.sides import Gate, experiment_sides, script_sides, url_sides
from signallab.preparing.sources import checked, script_in
from signallab.problems import Problem, problem


def _side(description: str) -> Any:
    return shown_as(type="string", description=description)


class Gating(ExperimentSettings, kw_only=True):
    """The arguments of `gate`: a baseline, a candidate, and the time and tolerance to allow."""

    a: Annotated[Any, _side("the baseline: a URL, or with an experiment NAME=VALUE")]
    b: Annotated[Any, _side("the candidate, likewise")]
    tolerance: Annotated[float, about("in %")] = 5
    max_seconds: Annotated[float, about(ge=1, le=300)] = 45
    seconds: Annotated[float, about("of each load")] = 0
    rate: Annotated[float, about("for URLs; default: all they answer")] = 0
    metrics: list[str] = []
    is_strict: Annotated[bool, about("inconclusive fails")] = field(name="strict", default=False)

    @property
    def has_experiment(self) -> bool:
        return bool(self.document or self.file or self.template)

    def faults(self) -> Iterable[Problem]:
        if not all(isinstance(side, str | dict) for side in (self.a, self.b)):
            return [problem("gate.sides")]
        if self.has_experiment and not script_in(self.file):
            return [problem("gate.sides")] if self.rate else super().faults()
        return []


@tool(like=run_experiment)
async def gate(arguments: Gating, call: ToolCall) -> ToolResult:
    """Is version b slower than a? Loads two URLs, or one experiment under two settings, in turns
    until the verdict is regression or not_worse, by step; inconclusive if time runs out."""
    options = checked(
        GateOptions,
        tolerance=arguments.tolerance,
        max_seconds=arguments.max_seconds,
        seconds=arguments.seconds or None,
        metrics=arguments.metrics,
        strict=arguments.is_strict,
    )
    if script := script_in(arguments.file):
        sides = await asyncio.to_thread(
            script_sides,
            script,
            arguments.a,
            arguments.b,
            arguments.params,
            rate=arguments.rate or None,
        )
    elif arguments.has_experiment:
        found = await arguments.find(call)
        sides = experiment_sides(
            found, arguments.a, arguments.b, arguments.params, arguments.profile
        )
    else:
        sides = url_sides(arguments.a, arguments.b, rate=arguments.rate or None)
    deciding = Gate(sides, options)
    for check in deciding.checks():
        await call.client.call(check)
    for command in deciding.runs():
        call.progress(progress_line(deciding.result(), call.words))
        deciding.take(await call.client.call(command))
    return gate_outcome(await call.client.call(deciding.storing()), call.words)
