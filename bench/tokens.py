"""A server that streams tokens as a language model's would, at known times."""

import asyncio
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import uvloop

from bench.machine import CHECKOUT, SERVER_CORE
from bench.peers import on_core

FIRST_MS, BETWEEN_MS, TOKENS = 100, 20, 100
INPUT_TOKENS = 7

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_DELTA = (
    b'{"id":"chatcmpl-%d","object":"chat.completion.chunk","created":1700000000,"model":"lab",'
    b'"choices":[{"index":0,"delta":%b,"logprobs":null,"finish_reason":null}]}'
)
_USAGE = b'{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}'


@contextmanager
def token_server() -> Iterator[str]:
    """Gives its URL."""
    command = [*on_core(SERVER_CORE), sys.executable, "-m", __name__]
    with subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1/chat/completions"
        finally:
            process.terminate()


def _event(data: bytes) -> bytes:
    return b"%x\r\ndata: %b\n\n\r\n" % (len(data) + 8, data)


class _Chat(asyncio.Protocol):
    """Each queue is in the order of its due times, because all in it wait equally long."""

    first_due: deque["_Chat"] = deque()
    next_due: deque["_Chat"] = deque()
    requests = 0

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        if data.startswith(b"POST "):
            _Chat.requests += 1
            self.due, self._sent, self._id = perf_counter() + FIRST_MS / 1000, 0, _Chat.requests
            opening = _DELTA % (self._id, b'{"role":"assistant","content":""}')
            self._transport.write(_HEAD + _event(opening))
            self.first_due.append(self)

    def send_token(self) -> None:
        if self._transport.is_closing():
            return
        self._sent += 1
        token = _event(_DELTA % (self._id, b'{"content":" word%d"}' % self._sent))
        if self._sent < TOKENS:
            self.due += BETWEEN_MS / 1000
            self.next_due.append(self)
        else:
            token += _event(_USAGE % (INPUT_TOKENS, TOKENS)) + _event(b"[DONE]") + b"0\r\n\r\n"
        self._transport.write(token)


async def _serve() -> None:
    server = await asyncio.get_running_loop().create_server(_Chat, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    while True:
        for queue in (_Chat.first_due, _Chat.next_due):
            now = perf_counter()
            while queue and queue[0].due <= now:
                queue.popleft().send_token()
        # The loop's timers have steps of 1 ms, so it polls while there is anything to send.
        await asyncio.sleep(0 if _Chat.first_due or _Chat.next_due else 0.005)


if __name__ == "__main__":
    uvloop.run(_serve())
