"""The ways in which a model names one stored run."""

import re

from mcp_front.tool import Call
from signallab.commands.runs import RunsList

_STORED = re.compile(r"run-[0-9]+-[0-9].*|.*\.json")


async def run_named(name: str, call: Call) -> str:
    """The newest run for `last`, `last:1:EXPERIMENT` or an experiment's name; else `name`."""
    if not name or _STORED.fullmatch(name):
        return name
    experiment = None if name == "last" else name.removeprefix("last:1:")
    newest = (await call.client.call(RunsList(experiment, limit=1))).runs
    return newest[0].name if newest else name
