"""A driver for each kind of node that can carry a load."""

import importlib
from typing import Any

from signallab.commands.loads import LoadPlan
from signallab.options import EngineOptions
from workers.load.driver import Driver
from workers.load.recorder import Recorder

#: Imported when needed, since some protocols' libraries are slow to load and large.
_MODULES = {
    "http": "http",
    "udp": "datagrams",
    "osc": "datagrams",
    "tcp": "tcp",
    "ws_send": "ws",
    "mqtt": "mqtt",
}


def driver_for(plan: LoadPlan, options: EngineOptions, recorder: Recorder) -> Driver[Any]:
    module = importlib.import_module(f"{__name__}.{_MODULES[plan.node.type]}")
    driver: Driver[Any] = module.DRIVER(plan.node, plan, options, recorder)
    return driver
