"""`jwt(claims, key, alg, kid=…)`: a signed JSON Web Token."""

from binascii import b2a_base64
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import msgspec

from signallab.errors import LabError
from signallab.templating.generators import Invalid
from signallab.templating.scope import Expression, LiteralValue, Scope
from signallab.templating.values import as_bytes, as_str, bounded, structured
from signallab.text import cut, nearest

ALGORITHMS = (
    *(f"{family}{bits}" for family in ("HS", "RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
)
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class WebToken(Expression):
    """PyJWT signs. Its own `encode` would read the key anew each time, which for RSA takes fifty
    times as long as signing."""

    def __init__(
        self, arguments: list[Expression], named: dict[str, Expression], invalid: Invalid
    ) -> None:
        given = dict(zip(("claims", "key", "alg"), arguments, strict=False)) | named
        is_whole = len(arguments) >= 2 and len(given) == len(arguments) + len(named)
        if not (is_whole and named.keys() <= {"alg", "kid"}):
            raise invalid()
        self._claims, self._key = arguments[:2]
        self._algorithm = given.get("alg", LiteralValue("HS256"))
        self._key_id = given.get("kid", LiteralValue(""))
        if isinstance(self._algorithm, LiteralValue):
            _algorithm(as_str(self._algorithm.value))

    def evaluate(self, scope: Scope) -> Any:
        """A hot path."""
        claims = structured(self._claims.evaluate(scope))
        if type(claims) is not dict:
            raise LabError("template.jwt_claims", value=cut(as_str(claims), 60))
        head, sign = _signer(
            as_bytes(self._key.evaluate(scope)),
            as_str(self._algorithm.evaluate(scope)),
            as_str(self._key_id.evaluate(scope)),
        )
        signed = head + base64url(msgspec.json.encode(claims))
        return bounded((signed + b"." + base64url(sign(signed))).decode())


def base64url(data: bytes) -> bytes:
    """It has no padding."""
    return b2a_base64(data).translate(_URL_SAFE, b"=\n")


@lru_cache(maxsize=1024)
def _signer(key: bytes, name: str, key_id: str) -> tuple[bytes, Callable[[bytes], bytes]]:
    """What a token begins with, and the function that signs it."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from jwt import PyJWTError

    algorithm = _algorithm(name)
    try:
        sign = partial(algorithm.sign, key=algorithm.prepare_key(key))
        sign(b"")  # A public key is read without complaint, and fails only here.
    except (PyJWTError, UnsupportedAlgorithm, ValueError, TypeError, AttributeError):
        raise LabError("template.jwt_key", alg=name) from None
    header = {"alg": name, "typ": "JWT"} | ({"kid": key_id} if key_id else {})
    return base64url(msgspec.json.encode(header)) + b".", sign


def _algorithm(name: str) -> Any:
    if name not in ALGORITHMS:
        near = nearest(name, ALGORITHMS)
        raise LabError("node.choice", value=cut(name, 40), choices=ALGORITHMS, **near)
    from jwt import get_algorithm_by_name  # It loads `cryptography`, which is slow to import.

    return get_algorithm_by_name(name)
