"""A driver for each kind of node that sends. It is `DRIVER` in the module named for the node's
type, or an entry of `DRIVERS` in the module named for a word of that type, such as `ws`."""

import importlib
import importlib.util
from typing import Any

from signallab.documents.nodes import Node
from workers.load.driver import Driver
from workers.load.setting import Setting


def driver_for(node: Node, setting: Setting) -> Driver[Any]:
    """Its module is imported only now, since some protocols' libraries are slow to load."""
    names = (f"{__name__}.{name}" for name in (node.type, *node.type.split("_")))
    module = importlib.import_module(next(filter(importlib.util.find_spec, names)))
    make = module.DRIVERS[node.type] if hasattr(module, "DRIVERS") else module.DRIVER
    driver: Driver[Any] = make(node, setting)
    return driver
