"""The import_document tool."""

import asyncio
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from mcp_front.tool import Arguments, ToolCall, ToolResult, tool
from signallab.commands.saved import ExperimentSave
from signallab.documents.attaching import attach
from signallab.documents.field_rules import json_as_text
from signallab.documents.fields import about
from signallab.documents.files import document_text
from signallab.errors import LabError
from signallab.experiments.experiment import Experiment
from signallab.importing import ImportOptions, Kind
from signallab.preparing.sources import checked
from signallab.problems import Problem
from signallab.runtime.outputs import write_output


class Import(Arguments):
    """The arguments of `import_document`: another tool's file, and what to make of it."""

    file: str | None = None
    text: Annotated[str, about("or the content", accept=json_as_text)] | None = None
    kind: Kind | None = msgspec.field(name="as", default=None)
    base_url: str = ""
    writes: Annotated[bool, about("OpenAPI, log: not only reading requests")] = False
    hosts: Annotated[list[str], about("HAR: other sites to keep")] = []
    assets: bool = False
    env: Annotated[str, about("Postman environment file", accept=json_as_text)] = ""
    users: Annotated[int, about("add a load; without, OpenAPI runs one operation")] = 0
    seconds: float = 0
    speed: float = 0
    save_as: Annotated[str, about("keep a journey by name, to run as `template`")] = ""
    output_file: str = ""
    replace: bool = False

    def faults(self) -> Iterable[Problem]:
        return self.exactly_one("file", "text")


@tool()
async def import_document(arguments: Import, call: ToolCall) -> ToolResult:
    """Turn OpenAPI, HAR, a curl line, a Postman collection or WireMock mappings into a journey or
    an emulator, or an access log into a replay at `speed`. Sends nothing. The origin becomes the
    parameter `base`."""
    from signallab.importing.formats import import_file, import_text  # Few sessions need them.

    given = {name: getattr(arguments, name) or None for name in ImportOptions.__struct_fields__}
    read = import_file if arguments.file else import_text
    source = arguments.file or arguments.text or ""
    imported = await asyncio.to_thread(read, source, checked(ImportOptions, **given))
    data: dict[str, Any] = msgspec.structs.asdict(imported) | {"warnings": []}
    said = imported.sentences(call.words)
    if arguments.save_as and imported.kind == "emulator":
        raise LabError("import.save_emulator", field="save_as")
    if arguments.save_as:
        document = await asyncio.to_thread(attach, imported.document, Experiment)
        save = ExperimentSave(arguments.save_as, document, arguments.replace)
        data["name"] = (await call.client.call(save)).name
        said.append(call.words.text("saved.done", name=data["name"]))
    if arguments.output_file:
        content = document_text(imported.document, arguments.output_file).encode(errors="replace")
        path = await asyncio.to_thread(
            write_output, arguments.output_file, content, replace=arguments.replace
        )
        data["path"] = str(path)
        said.append(call.words.text("export.done", path=data["path"]))
    rest = call.words.text("import.rest")
    return ToolResult(data, "\n".join(said), warnings=imported.warnings, rest=rest)
