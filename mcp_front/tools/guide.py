"""What a model reads before it writes an experiment."""

from typing import Annotated

from mcp_front.tool import Answer, Arguments, Call, tool
from signallab import bundle
from signallab.documents.describe import describe
from signallab.documents.fields import about


class Topic(Arguments):
    topic: Annotated[str, about("a node type, templates, load or emulators; default: all")] = ""


class TemplateName(Arguments):
    name: Annotated[str, about("from list_templates")]


@tool(read_only=True)
async def describe_nodes(arguments: Topic, call: Call) -> Answer:
    """The experiment format: every node with its fields, outputs and an example, {{templates}},
    loads and emulators. Read it before writing a document or an emulator."""
    return Answer(describe(arguments.topic))


@tool(read_only=True)
async def list_templates(_: Arguments, call: Call) -> Answer:
    """The bundled experiments and their parameters. Run one with run_experiment's `template`."""
    return Answer({"templates": bundle.template_summaries()})


@tool(read_only=True)
async def get_template(arguments: TemplateName, call: Call) -> Answer:
    """A bundled experiment's document, to change and pass to run_experiment."""
    return Answer({"document": bundle.template(arguments.name)})
