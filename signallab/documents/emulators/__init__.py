"""The emulator document, with a module for each protocol. The first rule that matches answers."""

from signallab.documents.emulators.base import (
    MAX_BODY,
    BaseEmulator,
    Delayed,
    DownFault,
    Outage,
)
from signallab.documents.emulators.datagrams import OscEmulator, OscRule, UdpEmulator
from signallab.documents.emulators.http import HttpEmulator, Response, Route, RouteCondition
from signallab.documents.emulators.mqtt import MqttEmulator, MqttRule
from signallab.documents.emulators.payloads import PayloadRule
from signallab.documents.emulators.streams import TcpEmulator, WsEmulator

Emulator = HttpEmulator | OscEmulator | UdpEmulator | TcpEmulator | MqttEmulator | WsEmulator

__all__ = [
    "MAX_BODY",
    "BaseEmulator",
    "Delayed",
    "DownFault",
    "Emulator",
    "HttpEmulator",
    "MqttEmulator",
    "MqttRule",
    "OscEmulator",
    "OscRule",
    "Outage",
    "PayloadRule",
    "Response",
    "Route",
    "RouteCondition",
    "TcpEmulator",
    "UdpEmulator",
    "WsEmulator",
]
