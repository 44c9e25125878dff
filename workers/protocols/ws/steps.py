"""WebSockets in a run, besides what their drivers do."""

from signallab.commands.loads import LoadPlan
from signallab.protocols.ws.nodes import WsConnect, WsSend
from workers.protocols.ws.opening import handshake_of
from workers.run.context import PLANNERS, Step


def _add_connection(node: WsSend, plan: LoadPlan, step: Step) -> None:
    """A load opens connections of its own, like the one that the node names."""
    connection = step.run.nodes[node.connection]
    assert isinstance(connection, WsConnect)
    plan.connection = step.render(connection)
    request = handshake_of(plan.connection)
    plan.cookie = step.run.cookies.header(request.site(), request.target).decode()


PLANNERS[WsSend] = _add_connection
