"""Every kind of node: its fields, limits, outputs and example. Its step is in `workers.run`."""

from signallab.documents.nodes.base import (
    Comparison,
    Node,
    PayloadWait,
    Repeat,
    ResponseReader,
    Retried,
    Retry,
    Send,
    Wait,
)
from signallab.documents.nodes.checks import (
    AssertBody,
    AssertHeader,
    AssertLatency,
    AssertStatus,
    AssertValue,
    BranchStatus,
    BranchValue,
    Extract,
)
from signallab.documents.nodes.datagrams import Osc, OscReply, Udp, UdpReply, WaitOsc, WaitUdp
from signallab.documents.nodes.flow import Delay, End, Fork, Join, Log, Loop, Start
from signallab.documents.nodes.http import Http, WaitHttp
from signallab.documents.nodes.journeys import AnyNode, AnyStep, Choose, Group, Journey
from signallab.documents.nodes.mqtt import Mqtt, WaitMqtt
from signallab.documents.nodes.services import (
    EmulatorNode,
    EmulatorState,
    Impairment,
    ImpairmentChange,
)
from signallab.documents.nodes.tcp import Tcp
from signallab.documents.nodes.ws import WaitWs, WsClose, WsConnect, WsSend
from signallab.documents.tables.declared import Table

__all__ = [
    "AnyNode",
    "AnyStep",
    "AssertBody",
    "AssertHeader",
    "AssertLatency",
    "AssertStatus",
    "AssertValue",
    "BranchStatus",
    "BranchValue",
    "Choose",
    "Comparison",
    "Delay",
    "EmulatorNode",
    "EmulatorState",
    "End",
    "Extract",
    "Fork",
    "Group",
    "Http",
    "Impairment",
    "ImpairmentChange",
    "Join",
    "Journey",
    "Log",
    "Loop",
    "Mqtt",
    "Node",
    "Osc",
    "OscReply",
    "PayloadWait",
    "Repeat",
    "ResponseReader",
    "Retried",
    "Retry",
    "Send",
    "Start",
    "Table",
    "Tcp",
    "Udp",
    "UdpReply",
    "Wait",
    "WaitHttp",
    "WaitMqtt",
    "WaitOsc",
    "WaitUdp",
    "WaitWs",
    "WsClose",
    "WsConnect",
    "WsSend",
]
