"""What a model reads before it writes an experiment."""

from typing import Annotated

from mcp_front.tool import Arguments, ToolCall, ToolResult, tool
from mcp_front.tools.run_names import experiment_named
from signallab.documents.attaching import without_contents
from signallab.documents.fields import about
from signallab.experiments.describe import describe, overview
from signallab.experiments.experiment import Experiment
from signallab.library import bundle
from signallab.preparing.sources import saved_experiments
from signallab.text import compact_json


class Topic(Arguments):
    """The arguments of `describe_nodes`: which parts of the document format to explain."""

    topic: Annotated[
        str,
        about(
            "document, journey, load, templates, recipes, emulators.http, a node type; or several"
        ),
    ] = ""


class TemplateName(Arguments):
    """The arguments of `get_template`: the name of a template, a saved experiment or a run."""

    name: Annotated[str, about("from list_templates or list_runs")]


@tool(read_only=True)
async def describe_nodes(arguments: Topic, call: ToolCall) -> ToolResult:
    """The format of experiments and emulators, with examples. Read a topic before writing one;
    `index` is short and lists them."""
    if arguments.topic.strip():
        return ToolResult(describe(arguments.topic))
    # Programs get every node's fields, but a model that reads the text is spared them.
    return ToolResult(overview(), lines=[compact_json(describe("index"))])


@tool(read_only=True)
async def list_templates(_: Arguments, call: ToolCall) -> ToolResult:
    """The bundled and the saved experiments, with their parameters. Run one with
    run_experiment's `template`."""
    saved = await saved_experiments(call.client)
    return ToolResult({"templates": bundle.template_summaries(), "saved": saved})


@tool(read_only=True)
async def get_template(arguments: TemplateName, call: ToolCall) -> ToolResult:
    """The document of a template, a saved experiment or a run, to change and run."""
    found = await experiment_named(arguments.name, call)
    return ToolResult({"document": without_contents(found.document, Experiment)})
