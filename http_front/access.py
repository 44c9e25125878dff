"""Who gets in. The rules do no I/O."""

import hmac
from collections.abc import Iterable, Mapping
from ipaddress import ip_address

from http_front.sessions import Sessions
from signallab.client.tokens import MIN_LENGTH
from signallab.errors import LabError
from signallab.network.addresses import Address, is_ip, parse_target
from signallab.text import cut

HEALTH_PATH = "/api/health"
SIGN_IN_PATH = "/sign-in"


class Refusal(LabError):
    """An error that has an HTTP status of its own. Any other is a 422."""

    def __init__(self, status: int, error: LabError) -> None:
        super().__init__(error.problems)
        self.status = status


class Access:
    """Checks a request's Host, its Origin, and its token or cookie."""

    def __init__(self, token: str | None, allowed_hosts: Iterable[str] = ()) -> None:
        if token is not None and len(token) < MIN_LENGTH:
            raise LabError("auth.token_short", min=MIN_LENGTH)
        self.token = token
        self.sessions = Sessions(token) if token else None
        self._allowed = set(map(_name_in, allowed_hosts))

    def check_bind(self, listen: Address) -> None:
        """Refuse to listen beyond loopback without a token."""
        if not self.token and not _is_loopback(listen.host):
            raise LabError("auth.token_needed", target=str(listen))

    def check(self, path: str, headers: Mapping[str, str], *, acts: bool) -> None:
        """Raise a Refusal, or let the request in. It `acts` if it is a POST or an upgrade."""
        host = headers.get("host", "")
        if not self._answers_to(host):
            raise Refusal(403, LabError("auth.host", host=cut(host, 80)))
        origin = headers.get("origin")
        # MCP's transport wants the Origin checked on every request, whatever its method.
        if (acts or path == "/mcp") and origin is not None and not _is_origin_of(host, origin):
            raise Refusal(403, LabError("auth.origin", origin=cut(origin, 80)))
        if not self.sessions or path in (HEALTH_PATH, SIGN_IN_PATH):
            return
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_token(given):
            return
        # A browser adds its cookie by itself, so a request that acts must come from our own page.
        is_from_our_page = origin is not None or not acts
        if not (is_from_our_page and self.sessions.is_signed_in(headers.get("cookie", ""))):
            raise Refusal(401, LabError("auth.required"))

    def is_token(self, given: str) -> bool:
        """Whether this is the host's token, compared in constant time."""
        if not self.token:
            return False
        return hmac.compare_digest(given.strip().encode(), self.token.encode())

    def _answers_to(self, host: str) -> bool:
        """Whether a Host is allowed. This stops DNS rebinding, which a token also does."""
        if self.token and not self._allowed:
            return True
        try:
            name = _name_in(host)
        except LabError:
            return False
        return name in self._allowed or _is_loopback(name)


def _name_in(host: str) -> str:
    name = host if is_ip(host) else parse_target(host, default_port=80).host
    return name.lower().removesuffix(".")


def _is_loopback(name: str) -> bool:
    return ip_address(name).is_loopback if is_ip(name) else name.rpartition(".")[2] == "localhost"


def _is_origin_of(host: str, origin: str) -> bool:
    return origin.lower() in (f"http://{host.lower()}", f"https://{host.lower()}")
