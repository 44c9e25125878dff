"""MCP in a run, besides calls: a load takes the run's cookies along, as an HTTP load does."""

from signallab.protocols.mcp.nodes import Mcp
from workers.protocols.http.steps import add_cookies
from workers.run.context import PLANNERS

PLANNERS[Mcp] = add_cookies
