"""Saving an experiment, and exporting a run."""

import asyncio
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from mcp_front.tool import Arguments, ToolCall, ToolResult, tool
from mcp_front.tools.run_names import run_named
from mcp_front.tools.runs import ExperimentSource, run_experiment
from signallab.commands.comparisons import ExperimentCompare
from signallab.commands.runs import RunReport
from signallab.commands.saved import ExperimentSave
from signallab.credentials.secret_names import secrets_sentence
from signallab.documents.fields import about
from signallab.documents.files import document_text
from signallab.experiments.credentials import as_written, shareable
from signallab.exporting import Exported, exported, format_of
from signallab.exporting.destinations import write_export
from signallab.library.folder import make_data_folder, prune_exports
from signallab.problems import problem
from signallab.runtime.outputs import write_output
from signallab.settings import data_folder


class SaveExperiment(ExperimentSource, kw_only=True):
    """The arguments of `save_experiment`: an experiment, and the name to keep it under."""

    name: Annotated[str, about("letters, digits, - and _")]
    output_file: Annotated[str, about("also write it here, as JSON or YAML")] = ""
    replace: bool = False


class Export(Arguments):
    """The arguments of `export_run`: a stored run, and the format and file to write it in."""

    name: Annotated[str, about("from list_runs, or last, or an experiment's name for its last run")]
    before: Annotated[str, about("an earlier run to compare it with")] = ""
    file: Annotated[str, about("its ending sets the format")] = ""
    format: Literal["html", "png", "csv", "md", "junit"] = "html"
    replace: bool = False


@tool(like=run_experiment)
async def save_experiment(arguments: SaveExperiment, call: ToolCall) -> ToolResult:
    """Keep an experiment, or the one a past run or load used, under `name`. list_templates then
    lists it, and it runs as `template`."""
    document = (await arguments.find(call)).as_it_ran()
    saved = await call.client.call(ExperimentSave(arguments.name, document, arguments.replace))
    data, said = msgspec.to_builtins(saved), [call.words.text("saved.done", name=saved.name)]
    if saved.secrets:
        said.append(secrets_sentence(saved.secrets, call.words))
    if arguments.output_file:
        shared = await asyncio.to_thread(shareable, as_written(document))
        content = document_text(shared.document, arguments.output_file).encode(errors="replace")
        path = await asyncio.to_thread(
            write_output, arguments.output_file, content, replace=arguments.replace
        )
        data["path"] = str(path)
        said.append(call.words.text("export.done", path=data["path"]))
    return ToolResult(data, "\n".join(said), ())


@tool()
async def export_run(arguments: Export, call: ToolCall) -> ToolResult:
    """Write a run to a file: a page, a chart, CSV by second and step, Markdown or JUnit XML."""
    given = (arguments.before, arguments.name) if arguments.before else (arguments.name,)
    names = [await run_named(name, call) for name in given]
    stem = "-".join(name.removesuffix(".json") for name in names)
    ending = "xml" if arguments.format == "junit" else arguments.format
    folder = data_folder(call.settings.data_dir)
    path = Path(arguments.file or folder / "exports" / f"{stem}.{ending}")
    kind = "junit" if path.suffix.lower() == ".xml" else format_of(path)
    is_unknown = kind == "html" and path.suffix.lower() not in (".html", ".htm")
    if is_unknown:
        kind = arguments.format
    # Warn a model that asks for report.pdf, or it would tell the user that the HTML is a PDF.
    is_misnamed = is_unknown and path.suffix and kind == "html"
    warnings = [problem("mcp.exported_page", path=path.name)] if is_misnamed else []
    runs = [(name, await call.client.call(RunReport(name))) for name in names]
    comparison = await call.client.call(ExperimentCompare(*names)) if arguments.before else None
    content = await asyncio.to_thread(exported, kind, runs, call.words, comparison)
    replace = arguments.replace or not arguments.file
    if not arguments.file:
        await asyncio.to_thread(make_data_folder, folder)
    written = await asyncio.to_thread(write_export, path, content, runs, replace=replace)
    if call.settings.keep_runs:
        await asyncio.to_thread(prune_exports, folder, call.settings.keep_runs)
    result = Exported(str(written), len(content))
    lines = content.decode().splitlines() if kind == "md" else ()
    return ToolResult(result, call.words.text("export.done", path=result.path), lines, warnings)
