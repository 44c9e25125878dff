"""Small peers on loopback that tests script, and that record what reached them."""

import copy
import queue
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.engines import PATIENCE_S


@contextmanager
def _serving(server):
    server.host, server.port = server.server_address[:2]
    server.target = f"[{server.host}]" if ":" in server.host else server.host
    server.target += f":{server.port}"
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def http_server(answer=lambda request: (200, {}, "ok"), host="127.0.0.1", port=0):
    """`answer(request)` gives status, headers and body. `seen` lists the requests."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            server.seen.append(copy.copy(self))  # One handler serves a whole connection.
            status, headers, body = answer(self)
            data = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer((host, port), Handler)
    server.seen, server.url = [], f"http://{host}:{server.server_port}"
    return _serving(server)


def udp_server(answer=lambda data: [], host="127.0.0.1"):
    """`answer(data)` gives the datagrams to send back. `seen` is a queue of (data, peer)."""

    class Server(socketserver.UDPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        max_packet_size = 65_536

        def finish_request(self, request, peer):
            self.seen.put((request[0], peer))
            for reply in answer(request[0]):
                self.socket.sendto(reply, peer)

    server = Server((host, 0), None)
    server.seen = queue.Queue()
    return _serving(server)


def tcp_server(talk=lambda connection: None, host="127.0.0.1"):
    """`talk(connection)` serves one client. `seen` lists the clients."""

    class Server(socketserver.ThreadingTCPServer):
        def finish_request(self, connection, peer):
            self.seen.append(peer)
            connection.settimeout(PATIENCE_S)
            with suppress(ConnectionError):
                talk(connection)

    server = Server((host, 0), None)
    server.seen = []
    return _serving(server)


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(65_536), b""))


def echo(connection):
    for message in connection:
        connection.send(message)


@contextmanager
def ws_server(talk=echo, host="127.0.0.1", certificate=None, **options):
    """`seen` lists the opening requests, and `closes` is a queue of (code, reason)."""

    def handler(connection):
        server.seen.append(connection.request)
        with suppress(ConnectionClosed):
            talk(connection)
        server.closes.put((connection.close_code, connection.close_reason))

    if certificate:
        options["ssl"] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        options["ssl"].load_cert_chain(certificate)
    with serve(handler, host, 0, max_size=None, **options) as server:
        server.seen, server.closes = [], queue.Queue()
        server.url = f"ws{'s' if certificate else ''}://{host}:{server.socket.getsockname()[1]}"
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def send_datagrams(port, *datagrams):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for data in datagrams:
            sender.sendto(data, ("127.0.0.1", port))


def bundle(*elements, time_tag=1):
    sized = (len(element).to_bytes(4) + element for element in elements)
    return b"#bundle\0" + time_tag.to_bytes(8) + b"".join(sized)
