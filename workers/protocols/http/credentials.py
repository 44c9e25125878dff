"""The headers of a request that say who sends it, and where they may follow a redirect."""

from collections.abc import Collection

from signallab.credentials.places import hints_at_credential
from workers.network.origins import Origin


def same_server(old: Origin, new: Origin) -> bool:
    """Whether credentials may follow: the same origin, or its upgrade to TLS on the usual ports."""
    return old == new or (old, new) == (("http", old.host, 80), ("https", old.host, 443))


def is_private(name: str, value: str, secrets: Collection[str]) -> bool:
    """Whether a header is named like a credential or holds one, and so stays with its server."""
    is_named = name.lower() == "host" or hints_at_credential(name)
    return is_named or any(each.strip() in value for each in secrets)
