"""The tools that send one message, derived from each protocol's declaration."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from msgspec import inspect

from mcp_front.tool import Tool, ToolCall, ToolResult
from mcp_front.tools.replies import worded
from mcp_front.tools.runs import run
from signallab.command_types import SingleSend
from signallab.documents.attaching import attach
from signallab.documents.fields import fields_of, unwrap
from signallab.errors import LabError
from signallab.preparing.sweeps import sweep
from signallab.problems import problem
from signallab.protocols.http.send import HttpOptions
from signallab.protocols.osc.send import OscOptions
from signallab.protocols.sending import SendOptions, declarations

#: Double braces, other than a secret in `tls`, which a single send does fill in.
_TEMPLATE = re.compile(rb'(?<!"ca":")(?<!"cert":")(?<!"key":")\{\{')
#: Some clients send numbers, objects and arrays as text.
_EMPTY: tuple[Any, ...] = ("", 0, "0", {}, "{}", [], "[]")
#: A longer sweep runs in the background, because clients give a call about a minute.
_LONGEST_WAIT_S = 50


def tool_for(sending: type[SendOptions]) -> Tool:
    """The tool `send_NAME`, whose arguments are the declaration's options."""
    options = sending.with_node_fields()
    description = " ".join((sending.__doc__ or "").split())
    prepare = partial(_prepared, options)
    shares_tls = sending is not HttpOptions and "tls" in options.__struct_fields__
    like = tool_for(HttpOptions) if shares_tls else None
    return Tool(
        f"send_{sending.name()}", description, options, _perform, False, False, prepare, like
    )


def _prepared(options: type[SendOptions], given: dict[str, Any]) -> Any:
    """Read the files that the arguments name, after leaving out the empty ones.

    Models fill in the arguments that they do not use, so an empty one counts as absent.
    """
    given = dict(given)
    for field in fields_of(options):
        if not field.required and field.name not in options.may_be_empty:
            is_text = isinstance(unwrap(field.type)[0], inspect.StrType)
            empty = _EMPTY if field.default is None and not is_text else ("",)
            if given.get(field.name) in empty:
                del given[field.name]
    return attach(given, options)


async def _perform(sending: SendOptions, call: ToolCall) -> ToolResult:
    if isinstance(sending, OscOptions) and sending.seconds:
        return await run(sweep(sending), call, background=sending.seconds > _LONGEST_WAIT_S)
    return await deliver(sending.command(), call, sending)


async def deliver(
    command: SingleSend[Any], call: ToolCall, sending: SendOptions | None = None
) -> ToolResult:
    """Send a command, which came from the options in `sending` or else from the signal library."""
    reply = await call.client.call(command)
    if sending and (failure := sending.failure(reply)):
        raise LabError(failure)
    answer = worded(command, reply, call)
    if not _TEMPLATE.search(msgspec.json.encode(command)):
        return answer
    return replace(answer, warnings=[*answer.warnings, problem("mcp.no_templates")])


TOOLS = [tool_for(each) for each in declarations()]
