"""Digest authentication after RFC 7616: reading challenges, and answering them."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

_HASHES: dict[bytes, Callable[[bytes], Any]] = {
    b"MD5": hashlib.md5,
    b"SHA-256": hashlib.sha256,
    b"SHA-512-256": partial(hashlib.new, "sha512_256"),
}
#: A parameter with its value, quoted or bare, or else a word alone, which names a scheme.
_ITEM = re.compile(rb'([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')

Challenge = dict[bytes, bytes]


def digest_challenges(values: Iterable[bytes]) -> Iterator[Challenge]:
    """The Digest challenges in `WWW-Authenticate` values, each of which may offer many schemes."""
    for value in values:
        offers: list[tuple[bytes, Challenge]] = []
        for item in _ITEM.finditer(value):
            name, quoted, bare = item.groups()
            if quoted is None and bare is None:
                offers.append((name.lower(), {}))
            elif offers:
                text = bare if quoted is None else re.sub(rb"\\(.)", rb"\1", quoted)
                offers[-1][1][name.lower()] = text
        yield from (challenge for scheme, challenge in offers if scheme == b"digest")


class DigestLogin:
    """One client's login at one server. It signs every request once it has been challenged."""

    def __init__(self, username: bytes, password: bytes) -> None:
        self.account = self._username, self._password = username, password
        self._hasher = _HASHES[b"MD5"]
        #: What stays the same for one challenge: the user's hash and most of the header.
        self._who = self._nonce = self._cnonce = self._qop = self._steady = b""
        self._uses = 0

    def accept(self, www_authenticate_values: Iterable[bytes]) -> bool:
        """Take a 401's first challenge that we can answer, and say whether there was one.

        The caller then sends the request once more. A second 401 is that request's answer.
        """
        for challenge in digest_challenges(www_authenticate_values):
            algorithm = challenge.get(b"algorithm", b"MD5").upper().removesuffix(b"-SESS")
            offered = challenge.get(b"qop", b"").lower().replace(b",", b" ").split()
            usable = [qop for qop in (b"auth", b"auth-int") if qop in offered]
            if algorithm in _HASHES and b"nonce" in challenge and (usable or not offered):
                self._hasher, self._uses = _HASHES[algorithm], 0
                self._qop = usable[0] if usable else b""
                self._prepare(challenge)
                return True
        return False

    def authorization(self, method: bytes, target: bytes, body: bytes) -> bytes:
        """The value of `Authorization`, which is empty before the first challenge. A hot path."""
        if not self._steady:
            return b""
        self._uses += 1
        count, qop = b"%08x" % self._uses, self._qop
        what = self._hash(method, target, *([self._hash(body)] if qop == b"auth-int" else ()))
        if qop:
            response = self._hash(self._who, self._nonce, count, self._cnonce, qop, what)
        else:
            response = self._hash(self._who, self._nonce, what)
        last = b", nc=" + count if qop else b""
        return b'%b, uri="%b", response="%b"%b' % (self._steady, _escaped(target), response, last)

    def _prepare(self, challenge: Challenge) -> None:
        username, realm = self._username, challenge.get(b"realm", b"")
        self._nonce, self._cnonce = challenge[b"nonce"], os.urandom(12).hex().encode()
        algorithm = challenge.get(b"algorithm", b"")
        is_session = algorithm.upper().endswith(b"-SESS")
        self._who = self._hash(username, realm, self._password)
        if is_session:
            self._who = self._hash(self._who, self._nonce, self._cnonce)
        bare = {b"algorithm": algorithm, b"qop": self._qop}
        if challenge.get(b"userhash", b"").lower() == b"true":
            username, bare[b"userhash"] = self._hash(username, realm), b"true"
        quoted = {b"username": username, b"realm": realm, b"nonce": self._nonce}
        if self._qop or is_session:
            quoted[b"cnonce"] = self._cnonce
        if b"opaque" in challenge:
            quoted[b"opaque"] = challenge[b"opaque"]
        items = [b'%b="%b"' % (name, _escaped(value)) for name, value in quoted.items()]
        items += [b"%b=%b" % item for item in bare.items() if item[1]]
        self._steady = b"Digest " + b", ".join(items)

    def _hash(self, *parts: bytes) -> bytes:
        digest: str = self._hasher(b":".join(parts)).hexdigest()
        return digest.encode()


def _escaped(value: bytes) -> bytes:
    return value.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
