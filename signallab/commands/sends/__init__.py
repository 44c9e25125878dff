"""Single sends. Each module here holds the commands of one protocol."""

from signallab.commands.base import JobWork
from signallab.commands.sends.datagrams import (
    BroadcastConfig,
    BroadcastResult,
    BroadcastSend,
    Datagram,
    DatagramHeard,
    Heard,
    Listen,
    OscSend,
)
from signallab.commands.sends.http import HttpRequest, HttpResponse
from signallab.commands.sends.mqtt import MqttConfig, MqttPublishOnce
from signallab.commands.sends.ws import (
    WsClosed,
    WsConfig,
    WsExchange,
    WsHandshake,
    WsMessage,
    WsReply,
    WsResult,
)
from signallab.runtime.discovery import modules_of

__all__ = [
    "BroadcastConfig",
    "BroadcastResult",
    "BroadcastSend",
    "Datagram",
    "DatagramHeard",
    "Heard",
    "HttpRequest",
    "HttpResponse",
    "Listen",
    "MqttConfig",
    "MqttPublishOnce",
    "OscSend",
    "ServeSends",
    "WsClosed",
    "WsConfig",
    "WsExchange",
    "WsHandshake",
    "WsMessage",
    "WsReply",
    "WsResult",
]


class ServeSends(JobWork[None]):
    """The sender's task: answer single sends until stopped."""

    public = False
    worker = "workers.sender"
    kind = "sender"


modules_of(__name__)  # The command table finds the commands that have been imported.
