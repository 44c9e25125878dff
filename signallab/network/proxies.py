"""An HTTP proxy as people write it."""

import re
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from signallab.errors import LabError
from signallab.network.addresses import USUAL_PORTS, Address, parse_target

#: A login needs the scheme before it, as only then is its password recognised and masked.
_PROXY = re.compile(r'(?i)(?:http://(?:([^/:@\s]*)(?::([^/\s"<>]{0,1024}))?@)?)?([^/@]+)/?')


class Proxy(NamedTuple):
    """Where a proxy listens, and the `user:password` that it wants, if any."""

    address: Address
    login: bytes | None


def parse_proxy(text: str) -> Proxy:
    """Read `host:port` or `http://user:password@host:port`. The error quotes none of it."""
    match = _PROXY.fullmatch(text.strip())
    try:
        address = parse_target(match[3] if match else "", USUAL_PORTS["http"])
    except LabError:
        raise LabError("node.proxy_invalid") from None
    assert match
    has_login = match[1] is not None
    return Proxy(address, unquote_to_bytes(f"{match[1]}:{match[2] or ''}") if has_login else None)
