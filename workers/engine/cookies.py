"""A cookie jar after RFC 6265, small and quick enough for each user of a load to have one."""

import math
import re
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from ipaddress import ip_address
from operator import attrgetter
from time import time

from signallab.network.addresses import is_ip
from signallab.runtime import octets
from workers.engine.header_values import has_control, trimmed
from workers.network.origins import Origin

#: A larger cookie is ignored, as browsers and curl ignore it.
MAX_COOKIE = 4096
#: Past this many, the oldest cookie goes.
MAX_COOKIES = 300
_NEVER = math.inf


class Reach:
    """Which servers get a cookie."""

    def __init__(self, domain: str, *, subdomains: bool, secure: bool) -> None:
        self.domain = domain
        self._subdomains = subdomains
        self._secure = secure
        #: The latest server that was asked about, and the answer.
        self._origin: Origin | None = None
        self._includes_it = False

    def includes(self, origin: Origin) -> bool:
        if origin is not self._origin:
            host, domain = origin.host, self.domain
            is_ours = host == domain or (self._subdomains and host.endswith(f".{domain}"))
            self._origin = origin
            self._includes_it = is_ours and (not self._secure or _is_trusted(origin))
        return self._includes_it


class Cookie:
    """`pair` is `name=value`. `expires` is Unix time, and infinite for a session's cookie."""

    def __init__(self, name: bytes, reach: Reach, path: bytes, serial: int) -> None:
        self.name = name
        self.reach = reach
        self.path = path
        #: Its number in the order in which its jar's cookies were first set.
        self.serial = serial
        self.pair = b""
        self.expires = 0.0


class CookieJar:
    """Keeps what `Set-Cookie` says, and gives the `Cookie` value for each request."""

    def __init__(self) -> None:
        #: In the order in which they are sent: longer paths first, and then the older ones.
        self._cookies: list[Cookie] = []
        self._first_expiry = _NEVER
        self._serial = 0

    def header(self, origin: Origin, target: bytes) -> bytes:
        """The value of `Cookie`, which is empty if there is none to send. A hot path."""
        self._drop_expired()
        pairs = []
        for cookie in self._cookies:
            if cookie.reach.includes(origin) and _is_under(target, cookie.path):
                pairs.append(cookie.pair)
        return pairs[0] if len(pairs) == 1 else b"; ".join(pairs)

    def value_of(self, name: bytes) -> bytes | None:
        """The value of the youngest cookie with this name."""
        self._drop_expired()
        found = None
        for cookie in self._cookies:
            if cookie.name == name and (found is None or cookie.serial > found.serial):
                found = cookie
        return None if found is None else found.pair[len(name) + 1 :]

    def clear(self) -> None:
        self._cookies.clear()

    def pairs(self) -> list[bytes]:
        """Each cookie as `name=value`."""
        return [cookie.pair for cookie in self._cookies]

    def keep(self, origin: Origin, target: bytes, set_cookie_values: list[bytes]) -> None:
        """Take the `Set-Cookie` values of the answer to a request. A hot path."""
        for line in set_cookie_values:
            end = octets.find(line, 59, 0, len(line))  # ;
            end = len(line) if end < 0 else end
            equals = octets.find(line, 61, 0, end)  # =
            name = trimmed(line, 0, max(equals, 0))
            if not name or end > MAX_COOKIE or has_control(octets.part(line, 0, end)):
                continue
            reach, path, max_age, expires = _read_attributes(
                octets.part(line, end, end + MAX_COOKIE), origin
            )
            if reach is None:
                continue
            path = path or target.partition(b"?")[0].rpartition(b"/")[0] or b"/"
            if max_age is not None:
                expires = time() + max_age if max_age > 0 else 0
            cookie = self._place_of(name, reach, path)
            cookie.pair = octets.joined([name, b"=", trimmed(line, equals + 1, end)])
            cookie.reach, cookie.expires = reach, expires
            self._first_expiry = min(self._first_expiry, cookie.expires)

    def _place_of(self, name: bytes, reach: Reach, path: bytes) -> Cookie:
        """The cookie that this one replaces, or a new one."""
        position = 0
        for cookie in self._cookies:
            if cookie.name == name and cookie.path == path and cookie.reach.domain == reach.domain:
                return cookie
            position += len(cookie.path) >= len(path)
        self._serial += 1
        cookie = Cookie(name, reach, path, self._serial)
        self._cookies.insert(position, cookie)
        if len(self._cookies) > MAX_COOKIES:
            self._cookies.remove(min(self._cookies, key=attrgetter("serial")))
        return cookie

    def _drop_expired(self) -> None:
        if self._first_expiry == _NEVER:
            return
        now = time()
        if self._first_expiry <= now:
            self._cookies = [each for each in self._cookies if each.expires > now]
            self._first_expiry = min([_NEVER] + [each.expires for each in self._cookies])


@lru_cache(maxsize=1024)
def site_of(origin: Origin, host_header: bytes) -> Origin:
    """The server whose cookies a request gets: the one named in its `Host`, as in curl.

    Whether `Secure` cookies are sent still depends on the server that it really goes to.
    """
    host = re.sub(r":[0-9]*$", "", host_header.decode("latin-1").strip()).strip("[]").lower()
    if host in ("", origin.host):
        return origin
    return Origin("https" if _is_trusted(origin) else "http", host, origin.port)


@lru_cache(maxsize=1024)
def _read_attributes(text: bytes, origin: Origin) -> tuple[Reach | None, bytes, int | None, float]:
    """A cookie's reach, Path, Max-Age and Expires. Without a reach it is refused.

    Values differ from answer to answer, but attributes seldom do, so these are cached.
    """
    pairs = (each.partition(b"=") for each in text.split(b";"))
    said = {name.strip().lower(): value.strip() for name, _, value in pairs}
    host = origin.host
    domain = said.get(b"domain", b"").decode("latin-1").lower().removeprefix(".")
    is_parent = "." in domain and host.endswith(f".{domain}") and not is_ip(host)
    secure = b"secure" in said
    if (domain not in ("", host) and not is_parent) or (secure and not _is_trusted(origin)):
        return None, b"", None, 0
    path = said.get(b"path", b"")
    reach = Reach(domain or host, subdomains=bool(domain), secure=secure)
    max_age = said.get(b"max-age", b"")
    seconds = int(max_age[:18]) if re.fullmatch(rb"-?[0-9]+", max_age) else None
    return (
        reach,
        path if path.startswith(b"/") else b"",
        seconds,
        _unix_time(said.get(b"expires", b"")),
    )


def _unix_time(date: bytes) -> float:
    """A date that cannot be read makes a session's cookie."""
    try:
        parts = parsedate_tz(date.decode("latin-1"))
        return mktime_tz(parts) if parts else math.inf
    except (ValueError, OverflowError):
        return math.inf


@lru_cache(maxsize=1024)
def _is_trusted(origin: Origin) -> bool:
    """Whether `Secure` cookies may travel: over TLS, or within this machine."""
    host = origin.host
    is_local = ip_address(host).is_loopback if is_ip(host) else f".{host}".endswith(".localhost")
    return origin.secure or is_local


def _is_under(target: bytes, path: bytes) -> bool:
    """Whether a request's path is this one, or lies below it."""
    size = len(path)
    return target.startswith(path) and (
        path[size - 1] == 47 or len(target) == size or target[size] in b"/?"
    )
