"""Digest auth under load. Each slot answers a challenge of its own, and counts its uses."""

from collections.abc import Generator
from typing import Any
from weakref import WeakKeyDictionary

import httpx

from signallab.documents.messages import DigestAuth
from workers.load.drivers.http import HttpConnection, HttpDriver
from workers.load.recorder import WRONG_BODY
from workers.load.slots import Slot


class _Signer:
    """Outlives a connection, because a server may close the one that it challenged on."""

    def __init__(self, auth: DigestAuth) -> None:
        self._auth = httpx.DigestAuth(auth.username, auth.password)
        self._flow: Generator[httpx.Request, httpx.Response, None] | None = None
        #: When the request began that was last challenged.
        self._challenged = 0.0

    def signed(self, message: bytes) -> bytes:
        line, _, rest = message.partition(b"\r\n")
        method, path, _ = line.decode().split(" ")
        self._flow = self._auth.auth_flow(httpx.Request(method, f"http://target{path}"))
        self._request = next(self._flow)
        if signature := self._request.headers.get("authorization"):
            line += f"\r\nAuthorization: {signature}".encode()
        return line + b"\r\n" + rest

    def accepts(self, challenge: bytes, began: float) -> bool:
        """Whether to send again. A second challenge to one request is its answer."""
        if began == self._challenged or self._flow is None:
            return False
        self._challenged = began
        headers = [(b"www-authenticate", challenge)]
        try:
            self._flow.send(httpx.Response(401, headers=headers, request=self._request))
        except (StopIteration, httpx.HTTPError, ValueError, LookupError, NotImplementedError):
            return False
        return True


_signers: WeakKeyDictionary[Slot, _Signer] = WeakKeyDictionary()


class DigestConnection(HttpConnection):
    """A challenge is no answer: it counts toward the latency of the request that met it."""

    def __init__(self, driver: HttpDriver, auth: DigestAuth) -> None:
        super().__init__(driver)
        self._auth = auth

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.write = self._write_signed

    def deliver(self, slot: Slot, outcome: int) -> None:
        self._driver.known = b"", 0, 0  # Every challenge must be read.
        challenge = self.header(b"www-authenticate") if outcome % WRONG_BODY == 401 else None
        if not (challenge and _signers[slot].accepts(challenge, slot.began)):
            slot.finish(outcome)
        elif slot.connection:
            self.write(slot.message)
        else:
            slot.send_on_new_connection()

    def _write_signed(self, message: bytes) -> None:
        assert self.slot
        if self.slot not in _signers:
            _signers[self.slot] = _Signer(self._auth)
        self.transport.write(_signers[self.slot].signed(message))
