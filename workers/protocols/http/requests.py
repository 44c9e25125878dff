"""What is sent for a request, and for the redirect that answers it."""

import hashlib
import mimetypes
import re
from collections.abc import Collection
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import quote, unquote, urlencode, urljoin, urlsplit

from signallab.documents import field_rules
from signallab.errors import LabError, located
from signallab.network.addresses import USUAL_PORTS, Address, parse_url
from signallab.protocols.http.bodies import FormPart
from signallab.protocols.http.request import BasicAuth, DigestAuth, Request
from signallab.text import cut
from signallab.version import __version__
from workers.protocols import credentials

RawHeaders = list[tuple[bytes, bytes]]

REDIRECTS = frozenset((301, 302, 303, 307, 308))
#: Requests that may be sent again without the risk of their being done twice.
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
#: What `Request.version` offers in a TLS handshake. "2" offers both, so that a server without
#: HTTP/2 finishes the handshake and we can say what it lacks.
ALPN = {"1.1": ("http/1.1",), "2": ("h2", "http/1.1"), "auto": ("h2", "http/1.1")}

_URL_SAFE = "!$%&'()*+,/:;=?@[]^|~"
#: Finds a character that a target cannot carry as it is.
needs_quoting = re.compile(rf"[^\w.{re.escape(_URL_SAFE)}-]", re.ASCII).search
_FRAMING = ("content-length", "transfer-encoding")
_PART_NAME_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})


class Origin(NamedTuple):
    """A server. Its host is lower-case ASCII, and an IPv6 address has no brackets."""

    scheme: str
    host: str
    port: int

    @property
    def address(self) -> Address:
        return Address(self.host, self.port)

    @property
    def secure(self) -> bool:
        return self.scheme == "https"

    @property
    def authority(self) -> str:
        """The value of `Host`."""
        return str(self.address).removesuffix(f":{USUAL_PORTS[self.scheme]}")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


class Prepared(NamedTuple):
    """A request as it goes out, but for the jar's cookies and the answer to a Digest challenge."""

    origin: Origin
    method: str
    #: The path and the query, escaped.
    target: bytes
    #: `Host` comes first. `Content-Length`, if there is one, comes last.
    headers: RawHeaders
    body: bytes
    digest: DigestAuth | None = None

    @property
    def url(self) -> str:
        return f"{self.origin}{self.target.decode()}"

    @property
    def has_own_cookie(self) -> bool:
        """A request that has a `Cookie` header of its own gets none from the jar."""
        return any(name.lower() == b"cookie" for name, _ in self.headers)


def prepare(request: Request) -> Prepared:
    """The same request always gives the same bytes. Its texts must have their forms already."""
    url = request.url.strip()
    origin = origin_of(url)
    body, content_type = _body(request)
    usual = {"Accept": "*/*", "User-Agent": f"signallab/{__version__}"}
    if request.stream in ("sse", "openai"):
        # Some servers choose between a stream and a whole answer by this header.
        usual["Accept"] = "text/event-stream, */*;q=0.5"
    own = [each for each in credentials.tidy(request.headers) if each[0].lower() not in _FRAMING]
    if content_type:
        usual["Content-Type"] = content_type
    if request.multipart is not None:
        own = _with_boundary(own, content_type)
    digest = request.auth if isinstance(request.auth, DigestAuth) else None
    if digest:
        with located(field=("request", "auth", "username")):
            field_rules.header_value(digest.username, None)
    elif authorization := credentials.authorization(request.auth):
        own = [each for each in own if each[0].lower() != "authorization"]
        own.append(("Authorization", authorization))
    elif authorization := credentials.authorization(_login_in(url)):
        usual["Authorization"] = authorization
    given = {name.lower(): value for name, value in own}
    headers = [
        ("Host", given.get("host", origin.authority)),
        *(each for each in usual.items() if each[0].lower() not in given),
        *(each for each in own if each[0].lower() != "host"),
    ]
    if not request.reuse and "connection" not in given:
        headers.append(("Connection", "close"))
    if body is not None or request.method in ("POST", "PUT", "PATCH"):
        headers.append(("Content-Length", str(len(body or b""))))
    raw = [(name.encode(), value.encode()) for name, value in headers]
    return Prepared(origin, request.method, target_of(url), raw, body or b"", digest)


def redirected(
    prepared: Prepared, status: int, location: bytes | None, secrets: Collection[str] = ()
) -> Prepared | None:
    """The request that follows this answer, or None if the answer is no redirect.

    Another server gets no credentials, and no header that holds one of the `secrets`.
    """
    if status not in REDIRECTS or not location:
        return None
    url = quote(location.strip(), _URL_SAFE + "#")
    try:
        url = urljoin(prepared.url, url)
        origin = origin_of(url)
    except (LabError, ValueError):
        raise LabError("http.redirect_invalid", url=cut(url, 120)) from None
    _, method, _, headers, body, digest = prepared
    if not credentials.same_server(prepared.url, url):
        texts = [(name.decode(), value.decode()) for name, value in headers]
        kept = [("Host", origin.authority), *credentials.for_strangers(texts, secrets)]
        headers, digest = [(name.encode(), value.encode()) for name, value in kept], None
    if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
        headers = [each for each in headers if not each[0].lower().startswith(b"content-")]
        method, body = "GET", b""
    return Prepared(origin, method, target_of(url), headers, body, digest)


def origin_of(url: str) -> Origin:
    """The server that an http:// or https:// URL names."""
    host, port = parse_url(url, "http", "https")
    try:
        host = host if host.isascii() else host.encode("idna").decode()
    except UnicodeError:
        raise LabError("node.host_invalid", value=cut(host, 80)) from None
    return Origin(urlsplit(url).scheme, host, port)


def target_of(url: str) -> bytes:
    """A URL's path and query as curl sends them: escaped, without `.` and `..` segments."""
    before_query, mark, query = url.partition("#")[0].partition("?")
    path = urlsplit(before_query).path or "/"
    if "/." in path:
        path = _without_dot_segments(path)
    return escaped(path + mark + query).encode()


def escaped(text: str) -> str:
    """Percent-encode what a target cannot carry. What is encoded already stays as it is."""
    return quote(text, _URL_SAFE) if needs_quoting(text) else text


def _without_dot_segments(path: str) -> str:
    segments = path.split("/")[1:]
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)


def _login_in(url: str) -> BasicAuth | None:
    parts = urlsplit(url)
    if "@" not in parts.netloc:
        return None
    return BasicAuth(unquote(parts.username or ""), unquote(parts.password or ""))


def _body(request: Request) -> tuple[bytes | None, str]:
    """The body, and the content type that its kind implies."""
    if request.form is not None:
        return urlencode(request.form).encode(), "application/x-www-form-urlencoded"
    if request.multipart is not None:
        return _multipart(request.multipart)
    if request.body_file is not None:
        return request.body_file.content, ""
    return (None if request.body is None else request.body.encode()), ""


def _multipart(parts: list[FormPart]) -> tuple[bytes, str]:
    encoded = [_part(each) for each in parts]
    # The boundary is the same for every request unless a part holds it, so a load can reuse it.
    boundary = b"signallab-9f2c61d07be84a35"
    while any(boundary in each for each in encoded):
        boundary = hashlib.sha256(b"".join((boundary, *encoded))).hexdigest().encode()
    body = b"".join(b"--%b\r\n%b\r\n" % (boundary, each) for each in encoded)
    return body + b"--%b--\r\n" % boundary, f"multipart/form-data; boundary={boundary.decode()}"


def _part(part: FormPart) -> bytes:
    head = f'Content-Disposition: form-data; name="{part.name.translate(_PART_NAME_ESCAPES)}"'
    content_type = part.content_type.strip()
    filename = part.filename
    if filename is None and part.file:
        filename = PurePath(part.file.name).name
    if filename is not None:
        head += f'; filename="{filename.translate(_PART_NAME_ESCAPES)}"'
        guess = mimetypes.guess_type(filename)
        is_plain = guess[0] and not guess[1]  # An archive such as a.txt.gz is not text.
        content_type = content_type or (guess[0] if is_plain else "") or "application/octet-stream"
    if content_type:
        head += f"\r\nContent-Type: {content_type}"
    content = part.file.content if part.file else (part.value or "").encode()
    return head.encode() + b"\r\n\r\n" + content


def _with_boundary(headers: credentials.Headers, content_type: str) -> credentials.Headers:
    """A multipart body is unreadable unless its `Content-Type` names our boundary."""
    boundary = content_type.partition(";")[2]
    return [
        (name, f"{value.partition(';')[0]};{boundary}" if name.lower() == "content-type" else value)
        for name, value in headers
    ]
