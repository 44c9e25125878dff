"""HTTP under load. `workers.protocols.http` decides what is sent; this carries it quickly."""

from signallab.protocols.http.nodes import Http
from workers.load.drivers.http.driver import HttpDriver
from workers.load.drivers.http.streaming import StreamingDriver
from workers.load.setting import Setting


def _driver(node: Http, setting: Setting) -> HttpDriver:
    return (StreamingDriver if node.request.stream else HttpDriver)(node, setting)


DRIVER = _driver
