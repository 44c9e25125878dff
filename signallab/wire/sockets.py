"""ZeroMQ sockets with our options, and the timing that both ends rely on."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import zmq
import zmq.asyncio

#: A worker that misses this many heartbeats in a row is killed.
MAX_MISSED_HEARTBEATS = 7
#: The same for the supervisor and the forkserver.
MAX_MISSED_ENGINE_HEARTBEATS = 11
#: A process that is still starting may miss this many more, unless a signal has stopped it.
STARTING_HEARTBEATS = 50
#: The identity of the one front that owns a supervisor. A worker's is its job's id.
FRONT = b"front"

_QUEUE = 1000


def endpoint(folder: str | Path) -> str:
    """The ZeroMQ address of the supervisor whose socket is in this folder."""
    return f"ipc://{folder}/engine"


def open_socket(kind: int, identity: bytes | None = None) -> zmq.asyncio.Socket:
    """A socket with finite queues, in a context of its own that `close_socket` ends."""
    socket = zmq.asyncio.Context().socket(kind)
    socket.setsockopt(zmq.LINGER, 0)
    socket.setsockopt(zmq.SNDHWM, _QUEUE)
    socket.setsockopt(zmq.RCVHWM, _QUEUE)
    socket.setsockopt(zmq.RECONNECT_IVL, 10)
    if kind == zmq.ROUTER:
        socket.setsockopt(zmq.ROUTER_MANDATORY, 1)
    if identity:
        socket.setsockopt(zmq.IDENTITY, identity)
    return socket


def close_socket(socket: zmq.asyncio.Socket, linger_ms: int = 0) -> None:
    """Close a socket and its context, giving unsent frames up to `linger_ms` to leave."""
    socket.close(linger_ms)
    socket.context.term()


async def receive_forever(socket: zmq.asyncio.Socket, take: Callable[..., None]) -> None:
    """Call `take` with the parts of each message."""
    while True:
        take(*await socket.recv_multipart())
        await asyncio.sleep(0)  # A waiting message is returned without yielding to the loop.
