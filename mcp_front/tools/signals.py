"""The signal library: messages that the user saved."""

import asyncio
from dataclasses import replace
from typing import Annotated

from mcp_front.tool import Arguments, ToolCall, ToolResult, tool
from mcp_front.tools.arguments import Library
from mcp_front.tools.sends import deliver
from signallab.documents.fields import about
from signallab.library import libraries


class Signals(Arguments, kw_only=True):
    """The arguments of `list_signals`, and the base of `OneSignal`: which library to read."""

    library: Library = ""

    async def read(self, call: ToolCall) -> libraries.Library[libraries.Signal]:
        path = self.library or call.settings.library
        return await asyncio.to_thread(libraries.signal_library, path, call.settings.data_dir)


class OneSignal(Signals):
    """The arguments of `fire_signal`: which of the library's saved messages to send."""

    signal: Annotated[str, about("an id or name from list_signals")]


@tool(read_only=True)
async def list_signals(arguments: Signals, call: ToolCall) -> ToolResult:
    """The user's saved OSC, UDP, HTTP and MQTT messages, for fire_signal."""
    library = await arguments.read(call)
    signals = [
        {
            "id": signal.id,
            "name": signal.name,
            "folder": signal.folder,
            "note": signal.note,
            "transport": signal.body.transport,
            "sends": signal.body.sends(),
        }
        for signal in library.entries
    ]
    return ToolResult(
        {"path": str(library.path), "signals": signals},
        warnings=library.warnings,
        rest=call.words.text("mcp.rest_library", path=str(library.path)),
    )


@tool()
async def fire_signal(arguments: OneSignal, call: ToolCall) -> ToolResult:
    """Send a saved message."""
    library = await arguments.read(call)
    signal = library.find(arguments.signal)
    sent = await deliver(signal.body.command(), call)
    return replace(
        sent,
        data={"fired": signal.id, "result": sent.data},
        summary=f"{call.words.text('mcp.fired', id=signal.id)} {sent.summary}".strip(),
        warnings=[*sent.warnings, *library.warnings],
    )
