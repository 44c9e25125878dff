"""Single messages, and listening. Each module here holds one protocol's tools."""

from mcp_front.tool import Tool
from mcp_front.tools.sends.base import deliver
from mcp_front.tools.sends.datagrams import listen, send_osc, send_udp
from mcp_front.tools.sends.http import send_http
from mcp_front.tools.sends.mqtt import send_mqtt
from mcp_front.tools.sends.ws import send_ws
from signallab.runtime.discovery import modules_of

__all__ = [
    "TOOLS",
    "deliver",
    "listen",
    "send_http",
    "send_mqtt",
    "send_osc",
    "send_udp",
    "send_ws",
]

TOOLS = [
    each
    for module in modules_of(__name__)
    for each in vars(module).values()
    if isinstance(each, Tool)
]
