"""What a model reads before it writes an experiment."""

from typing import Annotated

from mcp_front.tool import Answer, Arguments, Call, tool
from signallab import bundle
from signallab.attaching import without_contents
from signallab.documents.describe import describe
from signallab.documents.experiment import Experiment
from signallab.documents.fields import about
from signallab.sources import find_named, saved_experiments


class Topic(Arguments):
    topic: Annotated[str, about("a node type, templates, load or emulators; default: all")] = ""


class TemplateName(Arguments):
    name: Annotated[str, about("from list_templates or list_runs")]


@tool(read_only=True)
async def describe_nodes(arguments: Topic, call: Call) -> Answer:
    """The experiment format: every node with its fields, outputs and an example, {{templates}},
    loads and emulators. Read it before writing a document or an emulator."""
    return Answer(describe(arguments.topic))


@tool(read_only=True)
async def list_templates(_: Arguments, call: Call) -> Answer:
    """The bundled and the saved experiments, with their parameters. Run one with
    run_experiment's `template`."""
    saved = await saved_experiments(call.client)
    return Answer({"templates": bundle.template_summaries(), "saved": saved})


@tool(read_only=True)
async def get_template(arguments: TemplateName, call: Call) -> Answer:
    """The document of a template, a saved experiment or a run, to change and run."""
    found = await find_named(arguments.name, call.client)
    return Answer({"document": without_contents(found.document, Experiment)})
