"""The headers of a request that say who sends it, and where they may follow a redirect."""

import base64
from collections.abc import Collection, Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from signallab.credentials.places import hints_at_credential
from signallab.network.addresses import parse_url
from signallab.protocols.http.request import Auth, BasicAuth, BearerAuth, DigestAuth

Headers = list[tuple[str, str]]


def tidy(headers: Iterable[tuple[str, str]]) -> Headers:
    """Without blanks around names and values, and without the headers that have no name."""
    return [(name.strip(), value.strip(" \t")) for name, value in headers if name.strip()]


def authorization(auth: Auth | None) -> str | None:
    """The `Authorization` value. Digest has none before the server's challenge."""
    match auth:
        case BearerAuth():
            return f"Bearer {auth.token.strip()}".strip()
        case BasicAuth() if not isinstance(auth, DigestAuth):
            return "Basic " + base64.b64encode(f"{auth.username}:{auth.password}".encode()).decode()
    return None


@lru_cache(maxsize=256)
def same_server(url: str, redirected: str) -> bool:
    """Whether credentials may follow: the same origin, or its upgrade to TLS on the usual ports."""
    schemes = [urlsplit(each).scheme for each in (url, redirected)]
    old, new = parse_url(url, *schemes), parse_url(redirected, *schemes)
    if schemes[0] == schemes[1]:
        return old == new
    return old.host == new.host and (old.port, new.port) == (80, 443) and schemes[1].endswith("s")


def is_private(name: str, value: str, secrets: Collection[str]) -> bool:
    """Whether a header is named like a credential or holds one, and so stays with its server."""
    is_named = name.lower() == "host" or hints_at_credential(name)
    return is_named or any(each.strip() in value for each in secrets)
