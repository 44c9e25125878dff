"""Digest authentication after RFC 7616: reading challenges, and answering them."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator

_HASHES = {b"MD5": "md5", b"SHA-256": "sha256", b"SHA-512-256": "sha512_256"}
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
        self._challenge: Challenge = {}
        self._hash_name = ""
        self._qop = b""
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
                self._challenge, self._hash_name, self._uses = challenge, _HASHES[algorithm], 0
                self._qop = usable[0] if usable else b""
                return True
        return False

    def authorization(self, method: bytes, target: bytes, body: bytes) -> bytes:
        """The value of `Authorization`, which is empty before the first challenge."""
        challenge, qop, username = self._challenge, self._qop, self._username
        if not challenge:
            return b""
        self._uses += 1
        count, cnonce = b"%08x" % self._uses, os.urandom(12).hex().encode()
        realm, nonce = challenge.get(b"realm", b""), challenge[b"nonce"]
        algorithm = challenge.get(b"algorithm", b"")
        is_session = algorithm.upper().endswith(b"-SESS")
        who = self._hash(username, realm, self._password)
        if is_session:
            who = self._hash(who, nonce, cnonce)
        what = self._hash(method, target, *([self._hash(body)] * (qop == b"auth-int")))
        response = self._hash(who, nonce, *((count, cnonce, qop) if qop else ()), what)
        bare = {b"algorithm": algorithm, b"qop": qop, b"nc": count if qop else b""}
        if challenge.get(b"userhash", b"").lower() == b"true":
            username, bare[b"userhash"] = self._hash(username, realm), b"true"
        quoted = {b"username": username, b"realm": realm, b"nonce": nonce, b"uri": target}
        quoted[b"response"] = response
        if qop or is_session:
            quoted[b"cnonce"] = cnonce
        if b"opaque" in challenge:
            quoted[b"opaque"] = challenge[b"opaque"]
        items = [b'%b="%b"' % (name, _escaped(value)) for name, value in quoted.items()]
        items += [b"%b=%b" % item for item in bare.items() if item[1]]
        return b"Digest " + b", ".join(items)

    def _hash(self, *parts: bytes) -> bytes:
        return hashlib.new(self._hash_name, b":".join(parts)).hexdigest().encode()


def _escaped(value: bytes) -> bytes:
    return value.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
