"""The node that cuts a relay's connections."""

from typing import Annotated

from signallab.documents.fields import about
from signallab.documents.nodes import Node, NodeId


class ImpairmentCut(Node):
    """Cuts the open connections of one of the run's TCP relays, idle ones too."""

    example = {"relay": "link"}

    relay: Annotated[NodeId, about("an impairment node's id")]
