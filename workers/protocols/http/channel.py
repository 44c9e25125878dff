"""An HTTP/1.1 connection, with keep-alive and without pipelining."""

import ssl
from typing import Any

from signallab.problems import problem
from workers.engine.answers import Answer, failure_of
from workers.engine.channel import Channel, Waiter
from workers.engine.observer import Observer
from workers.engine.outcomes import FAILED, RESET, STALE, UNPROCESSED
from workers.engine.system import clock
from workers.engine.transport import Transport
from workers.protocols.http.events import Events
from workers.protocols.http.http1 import Malformed, ResponseParser

#: A connection that has carried nothing yet may have gone stale once it is this old.
_STALE_S = 0.5
#: llama.cpp promises keep-alive, but closes after each stream while our next request is on its way.
#: If a connection closes this soon after a model's stream, that request is sent again.
_CROSSING_S = 0.25


class Http1Channel(Channel):
    """Sends one `Prepared` request at a time, and reads its answer."""

    def __init__(self, observer: Observer, target: str, *, reuse: bool) -> None:
        Channel.__init__(self, observer)
        self._target = target
        self._reuse = reuse
        self._parser = ResponseParser()
        self._opened_at = clock()
        self._may_be_stale = False
        #: When the latest answer ended, if it was a model's stream.
        self._model_ended = 0.0
        self._proxied_origin: bytes | None = None
        self._proxy_login = b""

    def speak_to_proxy(self, origin: bytes, login_line: bytes) -> None:
        """Its peer is a proxy, so each request names its server too (RFC 9112, section 3.2.2)."""
        self._proxied_origin, self._proxy_login = origin, login_line

    def connection_made(self, transport: Transport) -> None:
        """A server may answer before it is asked, so reading begins with the first request."""
        self.transport, self.is_open = transport, True

    def stand_by(self) -> None:
        self.transport.resume_reading()

    def send(self, message: Any, waiter: Waiter) -> Answer | None:
        """A hot path."""
        request = message
        self.waiter = waiter
        self._may_be_stale = self._may_be_stale or clock() > self._opened_at + _STALE_S
        self._parser.begin(waiter, request.method != b"HEAD")
        if self._proxied_origin is None:
            self.transport.write(request.as_http1())
        else:
            self.transport.write(request.written_for(self._proxied_origin, self._proxy_login))
        self.transport.resume_reading()
        return None

    def data_received(self, data: bytes) -> None:
        """A hot path."""
        if self.waiter is None:
            self._unasked(data)
            return
        parser = self._parser
        answer = parser.answer
        answer.first_at = answer.first_at or self.arrived()
        try:
            if not parser.feed(data):
                return
        except Malformed as error:
            failure = problem("transport.failed", target=self._target, detail=str(error))
            self.fail(Answer(FAILED, error=failure))
            return
        waiter, self._may_be_stale = self.waiter, True
        is_of_model = parser.answer.is_our_text and isinstance(answer.sink, Events)
        self._model_ended = self.arrived() if is_of_model else 0
        if parser.surplus:
            self._unasked(parser.surplus)
        # A server that has answered before it has read all would take the rest for a request.
        elif self.transport.has_unsent():
            self.close()
        elif not (parser.keeps_alive and self._reuse):
            self.release()
        elif self._proxied_origin is not None and not _says_keep_alive(answer):
            self.release()  # Some proxies close after each answer unannounced, which fails a POST.
        self.waiter = waiter
        self.deliver_arrived(answer)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open, answer = False, self._parser.answer
        if self.waiter is None:
            return
        if isinstance(exc, ssl.SSLError):  # Such as the refusal of our certificate.
            self.deliver(failure_of(exc, self._target))
        elif not answer.first_at and clock() < self._model_ended + _CROSSING_S:
            self.observer.counts()["resent"] += 1
            self.deliver(Answer(UNPROCESSED))
        elif not answer.first_at:
            self.deliver(Answer(STALE if self._may_be_stale else RESET))
        elif exc is None and self._parser.end():
            self.deliver_arrived(answer)
        else:
            self.deliver(Answer(RESET))

    def _unasked(self, data: bytes) -> None:
        """A server may say 408 as it closes an idle connection. Any other answer is counted."""
        if self.is_open and data.startswith(b"HTTP/") and data[8:12] != b" 408":
            self.observer.unsolicited(is_ambiguous=True)
        self.close()


def _says_keep_alive(answer: Answer) -> bool:
    values = answer.header_values(b"connection") + answer.header_values(b"proxy-connection")
    return b"keep-alive" in b",".join(values).lower()
