"""The answer that HTTP figures are measured on, and the nginx that gives it.

Every answer differs, as a real API's do: a request id, ten headers and 900 bytes of JSON.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import trustme

from bench.cost import WINDOW_S, Cost, Sender, cost
from bench.machine import SERVER_CORE
from bench.peers import Nginx, nginx, on_core

#: nginx adds Server, Date, Content-Type, Content-Length and Connection.
HEADERS = """
    add_header X-Request-Id $request_id always;
    add_header Cache-Control "private, max-age=0" always;
    add_header Vary Accept-Encoding always;
    add_header X-Content-Type-Options nosniff always;
    add_header ETag '"$request_id"' always;
"""
#: With server-side includes nginx cannot know an answer's length, so it sends chunks.
CHUNKED = "ssi on; ssi_types *; ssi_last_modified on;"
#: The file beside the server's certificate that holds its authority.
AUTHORITY = "ca.pem"

_JSON = '{"token": "$request_id", "path": "$uri", "text": "FILLER"}'
_ANSWER = f"""
    default_type application/json; {HEADERS}
    return 200 '{_JSON.replace("FILLER", "lorem ipsum " * 68)}';
"""
LOCATIONS = f"location /api {{ {_ANSWER} }} location /chunked {{ {CHUNKED} {_ANSWER} }}"


@dataclass
class Api:
    """With the usual locations, `url` and every path below it give the answer."""

    server: Nginx
    status: httpx.Client

    @property
    def url(self) -> str:
        return f"{self.server.url}/api"

    def count(self) -> int:
        """How many requests nginx has had."""
        return int(self.status.get(f"{self.server.url}/count").text.splitlines()[2].split()[2])

    def cost(self, sender: Sender, window_s: float = WINDOW_S) -> Cost:
        return cost(self.count, self.server.process.pid, sender, window_s)


def issue_certificate(folder: Path) -> Path:
    """Write a server's key and chain, and beside them `AUTHORITY`."""
    authority, path = trustme.CA(), folder / "server.pem"
    authority.cert_pem.write_to_path(folder / AUTHORITY)
    issued = authority.issue_cert("127.0.0.1", "localhost")
    issued.private_key_and_cert_chain_pem.write_to_path(path)
    return path


@contextmanager
def api(
    locations: str = LOCATIONS,
    *,
    http: str = "",
    certificate: Path | None = None,
    http2: bool = False,
) -> Iterator[Api]:
    """One nginx worker on the server's core. With a certificate it speaks TLS 1.3."""
    server = "keepalive_time 1h; ssl_protocols TLSv1.3; location = /count { stub_status; }"
    # Without TLS there is no negotiation, so a port that has HTTP/2 has nothing else.
    only_http2 = http2 and not certificate
    with (
        nginx(
            server=server + locations,
            http=http,
            certificate=certificate,
            listen="http2" if http2 else "",
            prefix=on_core(SERVER_CORE),
        ) as started,
        httpx.Client(
            verify=False, trust_env=False, http1=not only_http2, http2=only_http2
        ) as status,
    ):
        yield Api(started, status)
