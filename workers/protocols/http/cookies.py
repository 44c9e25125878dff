"""A cookie jar after RFC 6265, small and quick enough for each user of a load to have one."""

import math
import re
from collections.abc import Iterable
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from ipaddress import ip_address
from time import time
from typing import NamedTuple

from signallab.network.addresses import is_ip
from workers.protocols.http.requests import Origin

#: A larger cookie is ignored, as browsers and curl ignore it.
MAX_COOKIE = 4096
#: Past this many, the oldest cookie goes.
MAX_COOKIES = 300

_has_control = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]").search


class Reach(NamedTuple):
    """Which requests carry a cookie."""

    domain: str
    subdomains: bool
    path: bytes
    secure: bool


class Cookie(NamedTuple):
    """`pair` is `name=value`. `expires` is Unix time, and infinite for a session's cookie."""

    pair: bytes
    reach: Reach
    expires: float


class CookieJar:
    """Keeps what `Set-Cookie` says, and gives the `Cookie` value for each request."""

    __slots__ = ("_cookies", "_first_expiry", "_for_origin", "_has_paths", "_header")

    def __init__(self, cookies: Iterable[Cookie] = ()) -> None:
        self._cookies: dict[tuple[bytes, str, bytes], Cookie] = {}
        self._first_expiry = math.inf
        self._has_paths = False
        #: The last value given, and its origin. It holds for every path unless `_has_paths`.
        self._header = b""
        self._for_origin: Origin | None = None
        for cookie in cookies:
            self._put(cookie.pair.partition(b"=")[0], cookie)

    def cookies(self) -> list[Cookie]:
        """All that it holds, from which another jar can be made."""
        return list(self._cookies.values())

    def header(self, origin: Origin, target: bytes) -> bytes:
        """The value of `Cookie`, which is empty if there is none to send. A hot path."""
        if self._first_expiry != math.inf and self._first_expiry <= time():
            self._drop_expired()
        if origin == self._for_origin:
            return self._header
        cookies = [each for each in self._cookies.values() if _goes_to(each.reach, origin)]
        if self._has_paths:
            path = target.partition(b"?")[0]
            cookies = [each for each in cookies if _is_under(path, each.reach.path)]
            cookies.sort(key=lambda each: -len(each.reach.path))
        else:
            self._for_origin = origin
        self._header = b"; ".join([each.pair for each in cookies])
        return self._header

    def keep(self, origin: Origin, target: bytes, set_cookie_values: Iterable[bytes]) -> None:
        """Take the `Set-Cookie` values of the answer to a request. A hot path."""
        for line in set_cookie_values:
            pair, _, attributes = line.partition(b";")
            name, equals, value = pair.partition(b"=")
            name = name.strip(b" \t")
            if not (name and equals) or len(pair) > MAX_COOKIE or _has_control(pair):
                continue
            reach, max_age, expires = _read_attributes(attributes[:MAX_COOKIE], origin)
            if reach is None:
                continue
            if not reach.path:
                reach = reach._replace(path=target.partition(b"?")[0].rpartition(b"/")[0] or b"/")
            if max_age is not None:
                expires = time() + max_age if max_age > 0 else 0
            self._put(name, Cookie(name + b"=" + value.strip(b" \t"), reach, expires))

    def _put(self, name: bytes, cookie: Cookie) -> None:
        cookies, reach = self._cookies, cookie.reach
        key = name, reach.domain, reach.path
        if cookies.get(key) == cookie:
            return
        cookies[key] = cookie
        self._for_origin = None
        if reach.path != b"/":
            self._has_paths = True
        if cookie.expires < self._first_expiry:
            self._first_expiry = cookie.expires
        if len(cookies) > MAX_COOKIES:
            del cookies[next(iter(cookies))]

    def _drop_expired(self) -> None:
        now = time()
        self._cookies = {key: each for key, each in self._cookies.items() if each.expires > now}
        self._first_expiry = min((each.expires for each in self.cookies()), default=math.inf)
        self._for_origin = None


@lru_cache(maxsize=1024)
def _read_attributes(text: bytes, origin: Origin) -> tuple[Reach | None, int | None, float]:
    """A cookie's reach, its Max-Age and its Expires. Without a reach it is refused.

    Values differ from answer to answer, but attributes seldom do, so these are cached.
    """
    pairs = (each.partition(b"=") for each in text.split(b";"))
    said = {name.strip().lower(): value.strip() for name, _, value in pairs}
    host = origin.host
    domain = said.get(b"domain", b"").decode("latin-1").lower().removeprefix(".")
    is_parent = "." in domain and host.endswith(f".{domain}") and not is_ip(host)
    secure = b"secure" in said
    if (domain not in ("", host) and not is_parent) or (secure and not _is_trusted(origin)):
        return None, None, 0
    path = said.get(b"path", b"")
    reach = Reach(domain or host, bool(domain), path if path.startswith(b"/") else b"", secure)
    max_age = said.get(b"max-age", b"")
    seconds = int(max_age[:18]) if re.fullmatch(rb"-?[0-9]+", max_age) else None
    return reach, seconds, _unix_time(said.get(b"expires", b""))


def _unix_time(date: bytes) -> float:
    """A date that cannot be read makes a session's cookie."""
    try:
        parts = parsedate_tz(date.decode("latin-1"))
        return mktime_tz(parts) if parts else math.inf
    except (ValueError, OverflowError):
        return math.inf


@lru_cache(maxsize=1024)
def _goes_to(reach: Reach, origin: Origin) -> bool:
    host = origin.host
    is_ours = host == reach.domain or (reach.subdomains and host.endswith(f".{reach.domain}"))
    return is_ours and (not reach.secure or _is_trusted(origin))


def _is_trusted(origin: Origin) -> bool:
    """Whether `Secure` cookies may travel: over TLS, or within this machine."""
    host = origin.host
    is_local = ip_address(host).is_loopback if is_ip(host) else f".{host}".endswith(".localhost")
    return origin.secure or is_local


def _is_under(path: bytes, prefix: bytes) -> bool:
    return path.startswith(prefix) and (
        prefix.endswith(b"/") or path[len(prefix) : len(prefix) + 1] in (b"", b"/")
    )
