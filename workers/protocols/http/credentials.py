"""The headers of a request that say who sends it, and where they may follow a redirect."""

from collections.abc import Collection
from functools import lru_cache
from urllib.parse import urlsplit

from signallab.credentials.places import hints_at_credential
from signallab.network.addresses import parse_url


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
