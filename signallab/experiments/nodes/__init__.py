"""The nodes that belong to no protocol, and the base classes of all nodes."""

from signallab.documents.nodes import (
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
from signallab.documents.tables.declared import Table
from signallab.experiments.nodes.checks import (
    AssertBody,
    AssertHeader,
    AssertJson,
    AssertLatency,
    AssertStatus,
    AssertUrl,
    AssertValue,
    BranchStatus,
    BranchValue,
    Extract,
    Set,
)
from signallab.experiments.nodes.code import Python
from signallab.experiments.nodes.flow import ClearCookies, Delay, End, Fork, Join, Log, Loop, Start
from signallab.experiments.nodes.journeys import AnyNode, AnyStep, Choose, Group, Journey
from signallab.experiments.nodes.metrics import Metric
from signallab.experiments.nodes.services import (
    EmulatorNode,
    EmulatorState,
    Impairment,
    ImpairmentChange,
)

__all__ = [
    "AnyNode",
    "AnyStep",
    "AssertBody",
    "AssertHeader",
    "AssertJson",
    "AssertLatency",
    "AssertStatus",
    "AssertUrl",
    "AssertValue",
    "BranchStatus",
    "BranchValue",
    "Choose",
    "ClearCookies",
    "Comparison",
    "Delay",
    "EmulatorNode",
    "EmulatorState",
    "End",
    "Extract",
    "Fork",
    "Group",
    "Impairment",
    "ImpairmentChange",
    "Join",
    "Journey",
    "Log",
    "Loop",
    "Metric",
    "Node",
    "PayloadWait",
    "Python",
    "Repeat",
    "ResponseReader",
    "Retried",
    "Retry",
    "Send",
    "Set",
    "Start",
    "Table",
    "Wait",
]
