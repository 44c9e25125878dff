"""The compare_runs tool."""

from typing import Annotated, Any

from mcp_front.tool import Arguments, ToolCall, ToolResult, tool
from signallab.commands.comparisons import ExperimentCompare
from signallab.comparison.sentences import details, headline
from signallab.documents.fields import about


def _joined(names: Any) -> Any:
    return ",".join(map(str, names)) if isinstance(names, list) else names


class CompareRuns(Arguments):
    """The arguments of `compare_runs`: the runs from before a change, and those from after."""

    a: Annotated[
        str,
        about(
            "before: run names with commas, or last:3:EXPERIMENT, or last:4-6:EXPERIMENT",
            accept=_joined,
        ),
    ]
    b: Annotated[str, about("after, likewise", accept=_joined)]


@tool(read_only=True)
async def compare_runs(arguments: CompareRuns, call: ToolCall) -> ToolResult:
    """Compare the loads of stored runs, matched by node id. Go by `verdict` (regression,
    improvement, unchanged or inconclusive), which allows for noise; `worse` is only a 5 % rule.
    Three runs a side, made in turns, also show drift between runs."""
    comparison = await call.client.call(ExperimentCompare(arguments.a, arguments.b))

    def decides(item: Any) -> bool:
        return isinstance(item, dict) and item.get("node") in comparison.decided_by

    return ToolResult(
        comparison,
        headline(comparison, call.words),
        details(comparison, call.words),
        comparison.warnings,
        rest=call.words.text("comparison.rest"),
        essential=decides,
    )
