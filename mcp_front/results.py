"""A tool call from its raw arguments to its result, as plain JSON."""

import asyncio
import base64
import logging
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from mcp_front.folding import Folder, size
from mcp_front.schemas import input_schema
from mcp_front.secrets import secret_advice
from mcp_front.tool import Tool, ToolCall, ToolResult
from signallab.documents.files import check_depth
from signallab.documents.reading import Reader
from signallab.errors import LabError
from signallab.problems import Problem, exit_code, unexpected
from signallab.runtime.outputs import guarding_inputs
from signallab.text import compact_json, cut, nearest
from signallab.wording import Wording

#: The most characters in either half of a result.
BUDGET = 32_000
#: What a tool that pages may fill with its list.
PAGE = 28_000

_NOTE_ROOM = 1200
_HEAD_ROOM = 12_000
_PLACES_NAMED = 4


async def call_tool(
    tools: Mapping[str, Tool], name: str, given: dict[str, Any], call: ToolCall
) -> dict[str, Any]:
    """Run the named tool and return its MCP result. An error becomes a result with `isError`."""
    try:
        if name not in tools:
            raise LabError(
                "mcp.tool_unknown", name=cut(name, 60), known=list(tools), **nearest(name, tools)
            )
        with guarding_inputs():
            arguments = await read_arguments(tools[name], given, call.words)
            return result_of(await tools[name].perform(arguments, call), call.words)
    except LabError as error:
        lacks_secret = any(each.code == "secret.missing" for each in error.problems)
        return failure(error.problems, call.words, secret_advice(call) if lacks_secret else "")
    except Exception as error:
        logging.getLogger("signallab").exception("%s failed", name)
        return failure([unexpected(error)], call.words)


async def read_arguments(tool: Tool, given: dict[str, Any], words: Wording) -> Any:
    """Read a call's JSON into the tool's struct, or raise all that is wrong with it."""
    for key, value in given.items():
        check_depth(value, cut(key, 60))
    for name, other in (("id", "job_id"), ("job_id", "id")):  # Results and tools use both.
        if name in tool.arguments.__struct_fields__ and name not in given:
            given = {name if key == other else key: value for key, value in given.items()}
    if tool.prepare:
        given = await asyncio.to_thread(tool.prepare, given)
    reader = Reader(strict=True)
    arguments = reader.read(given, tool.arguments)
    if reader.problems:
        # A misspelt name comes first, and explains why the right one is missing.
        meant = {each.params.get("nearest") for each in reader.problems}
        raise LabError(
            [
                _wrong_argument(tool, each, words)
                for each in reader.problems
                if not (each.code == "node.required" and each.field and each.field.key in meant)
            ]
        )
    return arguments


def _wrong_argument(tool: Tool, found: Problem, words: Wording) -> Problem:
    reason = words.text(found.code, found.params)
    schema = input_schema(tool)["properties"].get(str(found.field))
    if schema and found.code == "node.required":
        reason = words.text("mcp.expected", message=reason, schema=compact_json(schema))
    named = {"argument": str(found.field)} if found.field else {}
    params = found.params | named | {"tool": tool.name, "reason": reason}
    return replace(found, code="mcp.arguments", params=params)


def failure(problems: list[Problem], words: Wording, advice: str = "") -> dict[str, Any]:
    """The MCP error result for these problems: a sentence and a code for each, then any advice."""
    first = problems[0]
    data = {"error": first, "exit_code": int(exit_code(first)), "problems": problems}
    lines = [f"{words.problem(each)} [{each.code}]" for each in _each_secret_once(problems)]
    answer = ToolResult(
        data | {"advice": advice} if advice else data,
        lines=[*lines, advice] if advice else lines,
        rest=words.text("mcp.rest_problems"),
    )
    return result_of(answer, words) | {"isError": True}


def _each_secret_once(problems: list[Problem]) -> Iterator[Problem]:
    """The problems, with a missing secret named once however many steps use it."""
    named = set()
    for each in problems:
        if each.code == "secret.missing":
            if each.params.get("name") in named:
                continue
            named.add(each.params.get("name"))
        yield each


def result_of(answer: ToolResult, words: Wording) -> dict[str, Any]:
    """An answer as MCP's text, image and structured content, folded to fit the size budget."""
    data = plain(answer.data, words)
    content = [{"type": "text", "text": _text(answer, data, words)}]
    if answer.png:
        image = base64.b64encode(answer.png).decode()
        content.append({"type": "image", "data": image, "mimeType": "image/png"})
    if answer.warnings:
        data = data | {"warnings": plain(answer.warnings, words)}
    if size(data) > BUDGET:
        folder = Folder(answer.essential)
        data = folder.fold(data, BUDGET - _NOTE_ROOM)
        data["folded"] = _note(folder, answer, words)
    return {"content": content, "structuredContent": data, "isError": False}


def plain(value: Any, words: Wording) -> Any:
    """The value as JSON, with each Problem worded."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Problem):
        return words.error(value)
    if isinstance(value, dict):
        return {key: plain(each, words) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, words) for each in value]
    built = msgspec.to_builtins(value)
    if isinstance(value, msgspec.Struct):
        for name, key in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True):
            if key in built:
                built[key] = plain(getattr(value, name), words)
    return built


def _text(answer: ToolResult, data: Any, words: Wording) -> str:
    folder = Folder(answer.essential)
    warnings = [words.text("mcp.warning", message=words.problem(each)) for each in answer.warnings]
    head = folder.fold({"summary": answer.summary, "warnings": warnings}, _HEAD_ROOM)
    room = BUDGET - _NOTE_ROOM - size(head)
    if answer.lines is not None:
        body = folder.fold(list(answer.lines), room, "lines")
    elif not folder.left_out and len(whole := compact_json(data)) <= BUDGET - size(head):
        body = [whole]
    else:
        body = [compact_json(folder.fold(data, room))]
    note = _note(folder, answer, words) if folder.left_out else ""
    return "\n".join(filter(None, (head["summary"], *head["warnings"], *body, note)))


def _note(folder: Folder, answer: ToolResult, words: Wording) -> str:
    keys = {"items": "mcp.items_of", "characters": "mcp.characters_of"}
    places = [
        words.text(keys[unit], count=count, path=cut(path, 40))
        for (path, unit), count in folder.left_out.most_common()
    ]
    shown = places[:_PLACES_NAMED] + ["…"] * (len(places) > _PLACES_NAMED)
    note = f"{words.text('mcp.folded', places=shown)} {answer.rest}".strip()
    return str(Folder().fold(note, _NOTE_ROOM - 20))
