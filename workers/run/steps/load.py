"""The step of a sending node that has a `load`."""

from signallab.documents.nodes import Send
from signallab.errors import LabError
from workers.run.context import Done, Step


async def run_load(node: Send, step: Step) -> Done:
    """`node` is as it was written, so that `vary` can render it for each request."""
    raise LabError("node.load_unsupported", type=node.type)
