"""What the sending tools of all protocols share."""

from dataclasses import replace
from functools import singledispatch
from typing import Annotated, Any

import msgspec

from mcp_front.tool import Answer, Call
from signallab.commands.base import SingleSend
from signallab.documents.fields import about
from signallab.errors import problem

Hex = Annotated[str, about("or bytes, like de ad be ef")]


@singledispatch
def worded(command: SingleSend[Any], reply: Any, call: Call) -> Answer:
    """A reply as the tool's answer. Each protocol registers its own wording."""
    return Answer(reply)


async def deliver(command: SingleSend[Any], call: Call) -> Answer:
    """Send, whether the message came as arguments or from the signal library."""
    answer = worded(command, await call.client.call(command), call)
    if b"{{" not in msgspec.json.encode(command):
        return answer
    return replace(answer, warnings=[*answer.warnings, problem("mcp.no_templates")])
