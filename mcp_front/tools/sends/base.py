"""What the sending tools of all protocols share."""

import asyncio
import re
from dataclasses import replace
from functools import singledispatch
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Struct

from mcp_front.tool import Answer, Call
from signallab.command_types import SingleSend
from signallab.documents.attaching import attach
from signallab.documents.fields import about
from signallab.documents.reading import read
from signallab.problems import problem

Hex = Annotated[str, about("or bytes, like de ad be ef")]

TlsArgument = Annotated[
    dict[str, Any], about("verify: false, ca_file, cert_file, key_file, server_name")
]

#: Double braces, other than a secret in `tls`, which a single send does fill in.
_TEMPLATE = re.compile(rb'(?<!"ca":")(?<!"cert":")(?<!"key":")\{\{')

S = TypeVar("S", bound=Struct)


async def with_files(kind: type[S], /, **fields: Any) -> S:
    """Build a struct from arguments, reading the files that they name. None is the default."""

    def build() -> S:
        built: S = read(attach(fields, kind), kind, strict=True)[0]
        return built

    return await asyncio.to_thread(build)


@singledispatch
def worded(command: SingleSend[Any], reply: Any, call: Call) -> Answer:
    """A reply as the tool's answer. Each protocol registers its own wording."""
    return Answer(reply)


async def deliver(command: SingleSend[Any], call: Call) -> Answer:
    """Send, whether the message came as arguments or from the signal library."""
    answer = worded(command, await call.client.call(command), call)
    if not _TEMPLATE.search(msgspec.json.encode(command)):
        return answer
    return replace(answer, warnings=[*answer.warnings, problem("mcp.no_templates")])
