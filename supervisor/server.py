"""The supervisor's socket and main loop."""

import asyncio
import os
import signal
from functools import partial

import msgspec
import uvloop
import zmq

import supervisor.handlers  # noqa: F401  (Registers every handler.)
from signallab.runtime.tasks import Tasks
from signallab.settings import EngineOptions
from signallab.wire import sockets
from signallab.wire.link import Link
from supervisor.engine import Engine
from supervisor.forks import Forks
from supervisor.forkserver import Started

_FULL_PEER_RETRY_S = 0.005


def run(folder: str, forkserver: Started) -> None:
    """Serve the front until it says goodbye or dies."""
    # Unbuffered, so that a goodbye right behind the options stays in the pipe.
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        line = stdin.readline()
    if line.strip():  # Otherwise the front found that it needs no engine.
        options = msgspec.json.decode(line, type=EngineOptions)
        # The loop is never closed, because that would wait for its threads.
        uvloop.new_event_loop().run_until_complete(_serve(folder, options, forkserver))


async def _serve(folder: str, options: EngineOptions, forkserver: Started) -> None:
    socket = sockets.open_socket(zmq.ROUTER)
    socket.bind(sockets.endpoint(folder))

    async def transmit(identity: bytes, frame: bytes) -> None:
        """Never block the socket: a peer that is full must not hold up the others."""
        while True:
            try:
                await socket.send_multipart((identity, frame), zmq.DONTWAIT)
            except zmq.Again:
                await asyncio.sleep(_FULL_PEER_RETRY_S)
                continue
            except zmq.ZMQError as error:
                if error.errno != zmq.EHOSTUNREACH:  # A peer's death is noticed by its exit.
                    raise
            return

    engine = Engine(folder, options, Forks(forkserver, options.heartbeat_s), transmit)
    front = Link(partial(transmit, sockets.FRONT), engine.answer_front)

    def route(identity: bytes, frame: bytes) -> None:
        if identity == sockets.FRONT:
            front.feed(frame)
        else:
            engine.jobs.feed(identity, frame)

    async def keep_pulse() -> None:
        while True:
            await asyncio.sleep(options.heartbeat_s)
            front.beat()
            engine.jobs.check_pulses()

    async with engine.tasks, Tasks() as tasks:
        tasks.start("receive", sockets.receive_forever(socket, route))
        tasks.start("pulses", keep_pulse())
        engine.runs.orphaned = not await _until_dismissed()
        await engine.jobs.close()
        await engine.runs.finish()
        await engine.finish_answers()
        await asyncio.sleep(0)  # Lets the link hand them to the socket.
    sockets.close_socket(socket, linger_ms=100)


async def _until_dismissed() -> bool:
    """True at SIGTERM or the front's goodbye on stdin. False if stdin just ends: it has died."""
    loop = asyncio.get_running_loop()
    words: asyncio.Queue[bool] = asyncio.Queue()
    loop.add_signal_handler(signal.SIGTERM, words.put_nowait, True)
    loop.add_reader(0, lambda: words.put_nowait(bool(os.read(0, 1))))
    dismissed = await words.get()
    loop.remove_reader(0)
    return dismissed
