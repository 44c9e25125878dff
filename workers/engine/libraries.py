"""Imports the libraries that a node's code begins by importing, without holding up the loop."""

import asyncio
from contextlib import suppress
from importlib import import_module

from signallab.documents.nodes import Node
from signallab.experiments.code import code_in
from signallab.scripts.sources import outline_of


async def import_libraries(node: Node) -> None:
    """A large one takes so long that the script which imports it would count as stuck."""
    for _, code in code_in(node):
        modules = code.all_modules()
        own = {module.name.partition(".")[0] for module in modules}
        for module in modules:
            for name in outline_of(module.base64, code.shown_name(module)).first_imports:
                if name.partition(".")[0] not in own:
                    with suppress(Exception):  # The script will meet it again, at its own line.
                        await asyncio.to_thread(import_module, name)
