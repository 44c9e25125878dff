"""The cookie that a browser gets for the token. It is signed, so the host need not store it."""

import hmac
import time

from starlette.requests import cookie_parser

LIFETIME_S = 30 * 24 * 3600


class Sessions:
    """Makes and checks cookies. They outlive a restart, and a new token ends them all."""

    def __init__(self, token: str) -> None:
        self._key = token.encode()
        # Browsers share cookies between ports, so each token has a cookie of its own.
        self.cookie_name = f"signallab_{self._signature('name')[:8]}"

    def begin(self) -> str:
        """The value of a new cookie."""
        expiry = str(int(time.time()) + LIFETIME_S)
        return f"{expiry}.{self._signature(expiry)}"

    def is_signed_in(self, cookie_header: str) -> bool:
        """Whether the header has a cookie that we signed and that has not expired."""
        expiry, _, signature = cookie_parser(cookie_header).get(self.cookie_name, "").partition(".")
        is_ours = hmac.compare_digest(signature.encode(), self._signature(expiry).encode())
        return is_ours and int(expiry) > time.time()

    def _signature(self, text: str) -> str:
        return hmac.new(self._key, f"session {text}".encode(), "sha256").hexdigest()
