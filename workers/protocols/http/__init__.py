"""One HTTP behaviour, which single sends, steps and loads share.

`requests`, `cookies`, `digest`, `bodies` and `streams` decide, and do no I/O. `client` sends one
request with httpx.
"""

from workers.protocols.http.client import cookie_header, cookie_jar, exchange

__all__ = ["cookie_header", "cookie_jar", "exchange"]
