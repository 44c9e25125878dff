"""The server that a URL names."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from signallab.errors import LabError
from signallab.network.addresses import USUAL_PORTS, Address, parse_url
from signallab.text import cut


class Origin(NamedTuple):
    """A server. Its host is lower-case ASCII, and an IPv6 address has no brackets."""

    scheme: str
    host: str
    port: int

    @property
    def address(self) -> Address:
        return Address(self.host, self.port)

    @property
    def secure(self) -> bool:
        return self.scheme == "https"

    @property
    def authority(self) -> str:
        """The value of `Host`."""
        return str(self.address).removesuffix(f":{USUAL_PORTS[self.scheme]}")

    @lru_cache(maxsize=1024)  # noqa: B019 (a check of the URL needs it for each request)
    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


def origin_of(url: str) -> Origin:
    """The server that an http:// or https:// URL names."""
    host, port = parse_url(url, "http", "https")
    try:
        host = host if host.isascii() else host.encode("idna").decode()
    except UnicodeError:
        raise LabError("node.host_invalid", value=cut(host, 80)) from None
    return Origin(urlsplit(url.strip()).scheme, host, port)
