"""An HTTP/2 server on h2 that tests script, and that records what reached it."""

from contextlib import contextmanager
from types import SimpleNamespace

import h2.config
import h2.connection
import h2.events

from tests.workers.protocols.servers import tcp_server


@contextmanager
def http2_server(answer):
    """`answer(connection, request)` replies through h2, or gives bytes to send as they are.

    `requests` lists the requests, each with its `stream`, `headers` and `body`.
    """
    requests = []

    def talk(peer):
        connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        connection.initiate_connection()
        begun = {}
        while data := peer.recv(65_536):
            raw = b""
            for event in connection.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    begun[event.stream_id] = SimpleNamespace(
                        stream=event.stream_id, headers=list(event.headers), body=b""
                    )
                elif isinstance(event, h2.events.DataReceived):
                    begun[event.stream_id].body += event.data
                elif isinstance(event, h2.events.StreamEnded):
                    request = begun.pop(event.stream_id)
                    requests.append(request)
                    raw += answer(connection, request) or b""
            peer.sendall(connection.data_to_send() + raw)

    with tcp_server(talk) as server:
        server.requests, server.url = requests, f"http://{server.target}"
        yield server


def says_ok(connection, request):
    connection.send_headers(request.stream, [(":status", "200")])
    connection.send_data(request.stream, b"ok", end_stream=True)
