"""Short ways to start an HTTP emulator and to send it requests."""

import http.client
import subprocess
from types import SimpleNamespace

from bench.peers import program
from tests.engines import PATIENCE_S
from tests.workers.emulators.emulated import Emulated, read_to_end

GET = b"GET / HTTP/1.1\r\n\r\n"
LAST_GET = b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n"


def api(engine, *responses, path="/*", order="sequence", **more):
    route = {"path": path, "order": order, "responses": list(responses or [{"body": "ok"}])}
    return Emulated(engine, "http", routes=[route], **more)


def ask(emulator, target="/", method="GET", body=None, headers=None):
    connection = http.client.HTTPConnection(*emulator.address, timeout=PATIENCE_S)
    try:
        connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        text = response.read().decode()
        return SimpleNamespace(status=response.status, text=text, headers=response.headers)
    finally:
        connection.close()


def exchange(emulator, data):
    with emulator.connect() as connection:
        connection.sendall(data)
        return read_to_end(connection)


def curl(*arguments, data=None):
    command = [program("curl"), "-q", "-sS", "--noproxy", "*", *arguments]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout
