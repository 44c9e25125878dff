"""One HTTP behaviour, which single sends, steps and loads share.

`requests`, `cookies`, `digest`, `bodies`, `streams` and `http2` decide, and do no I/O. `client`
sends the requests of single sends and steps, on `connections`.
"""

from workers.protocols.http.cookies import CookieJar
from workers.protocols.http.requests import origin_of, target_of


def cookie_header(jar: CookieJar, url: str) -> str:
    """The `Cookie` value that a request to this URL would carry."""
    return jar.header(origin_of(url), target_of(url)).decode(errors="replace")
