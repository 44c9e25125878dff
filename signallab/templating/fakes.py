"""`fake(kind)`: made-up names, addresses and the like, drawn from the seed.

Mimesis supplies the words, once for each process. Putting a value together from them takes a
fraction of the time that seeding and calling the library for each would.
"""

import re
from functools import cache
from typing import Any

from signallab.errors import LabError
from signallab.templating.generators import Invalid, RandomFloat
from signallab.templating.scope import Expression, LiteralValue, Scope
from signallab.text import cut, nearest

#: A name in braces stands for a word from that pool. E-mail addresses, URLs, phone numbers and IP
#: addresses are from the ranges that are kept for examples, so a target can reach nobody at them.
_PATTERNS = {
    "email": "{first}.{last}{digits}{digits}@example.{tld}",
    "username": "{first}_{last}{digits}{digits}",
    "password": "{Last}-{word}-{digits}{digits}!",
    "name": "{First} {Last}",
    "first_name": "{First}",
    "last_name": "{Last}",
    "phone": "+1{area}55501{two_digits}",
    "company": "{Last} {company_type}",
    "job": "{job}",
    "address": "{street}",
    "city": "{city}",
    "postcode": "{digits}{two_digits}",
    "country": "{country}",
    "country_code": "{country_code}",
    "word": "{word}",
    "sentence": "{Word} {word} {word} {word} {word} {word}.",
    "url": "https://{word}.example.{tld}/{word}",
    "ipv4": "{network}.{host}",
}
_DEGREES = {"latitude": 90, "longitude": 180}
KINDS = (*_PATTERNS, *_DEGREES)
_POOL_SIZE = 2048


class Fake(Expression):
    """A text that has one word from each of some pools. A literal is a pool of one."""

    def __init__(self, pattern: str) -> None:
        pieces = re.findall(r"\{(\w+)\}|([^{]+)", pattern)
        self._pools = [_pool(name) if name else [literal] for name, literal in pieces]

    def evaluate(self, scope: Scope) -> Any:
        """A hot path."""
        words = []
        for pool in self._pools:
            size = len(pool)
            words.append(pool[0] if size == 1 else pool[scope.draw() % size])
        return "".join(words)


def fake(kind: str, invalid: Invalid) -> Expression:
    """The expression for one of the `KINDS`."""
    if kind in _DEGREES:
        most = _DEGREES[kind]
        return RandomFloat([LiteralValue(-most), LiteralValue(most), LiteralValue(6)], invalid)
    if kind not in _PATTERNS:
        raise LabError("node.choice", value=cut(kind, 40), choices=KINDS, **nearest(kind, KINDS))
    return Fake(_PATTERNS[kind])


@cache
def _pool(name: str) -> list[str]:
    match name:
        case "first" | "last":
            return [re.sub("[^a-z]", "", each.lower()) for each in _pool(name.title())]
        case "Word":
            return [each.capitalize() for each in _pool("word")]
        case "digits":
            return [f"{number:03}" for number in range(1000)]
        case "two_digits":
            return [f"{number:02}" for number in range(100)]
        case "host":
            return [str(number) for number in range(1, 255)]
        case "tld":
            return ["com", "org", "net"]
        case "network":
            return ["192.0.2", "198.51.100", "203.0.113"]
        case "area":
            return ["202", "206", "212", "303", "305", "312", "415", "512", "617", "808"]
        case "company_type":
            return ["Inc.", "LLC", "Ltd.", "Group", "Partners"]
    return _from_library(name)


def _from_library(name: str) -> list[str]:
    from mimesis import Address, Person, Text  # It takes a tenth of a second to import.

    provider, method = {
        "First": (Person, "first_name"),
        "Last": (Person, "last_name"),
        "job": (Person, "occupation"),
        "street": (Address, "address"),
        "city": (Address, "city"),
        "country": (Address, "country"),
        "country_code": (Address, "country_code"),
        "word": (Text, "word"),
    }[name]
    draw = getattr(provider(seed=0), method)
    return sorted({draw() for _ in range(_POOL_SIZE)})
