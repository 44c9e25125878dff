"""The ways in which a model names one stored run."""

import re

from mcp_front.tool import ToolCall
from signallab.commands.runs import RunsList
from signallab.commands.saved import Runnable
from signallab.errors import LabError
from signallab.preparing.sources import find_named

_STORED = re.compile(r"(run|gate)-[0-9]+-[0-9].*|.*\.json")


async def run_named(name: str, call: ToolCall) -> str:
    """The newest run for `last`, `last:1:EXPERIMENT` or an experiment's name; else `name`."""
    if not name or _STORED.fullmatch(name):
        return name
    experiment = None if name == "last" else name.removeprefix("last:1:")
    newest = (await call.client.call(RunsList(experiment, limit=1))).runs
    return newest[0].name if newest else name


async def experiment_named(name: str, call: ToolCall) -> Runnable:
    """A template, a saved experiment or a stored run; failing those, `last` is the newest run."""
    try:
        return await find_named(name, call.client)
    except LabError as error:
        if error.code != "templates.not_found" or name != "last":
            raise
        return await find_named(await run_named(name, call), call.client)
