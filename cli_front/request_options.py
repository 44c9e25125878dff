"""The flags that describe an HTTP request, for single sends and for loads."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Option

from cli_front.options import Headers, at_most_one, parse_headers, split_pair
from cli_front.tls_options import TlsOptions, attached
from signallab.documents.files import MAX_BYTES
from signallab.errors import LabError
from signallab.network.addresses import parse_url
from signallab.text import cut

User = Annotated[str | None, Option("-u", "--user", metavar="NAME:PASSWORD", help="Log in.")]
Resolve = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Connect here, under the URL's name. Or HOST:PORT:ADDRESS."),
]
StreamMaxMs = Annotated[
    int | None, Option(metavar="MS", help="Cut the stream off after this long.")
]
StreamMaxEvents = Annotated[
    int | None, Option(metavar="N", help="Cut the stream off after this many events.")
]

_CURL_RESOLVE = re.compile(r"([\w.*-]+):([0-9]{1,5}):([\w.-]+|\[.+\])")
_PART_SETTING = re.compile(r";\s*(type|filename)=")


@dataclass(kw_only=True)
class RequestOptions:
    """The flags of an HTTP request. Where curl has one for the same thing, it has curl's name."""

    header: Headers = None
    body: Annotated[
        str | None, Option(metavar="TEXT|@FILE", help="The body, or any file; @- is stdin.")
    ] = None
    field: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Add a field to a URL-encoded form. Repeatable."),
    ] = None
    form: Annotated[
        list[str] | None,
        Option(
            "-F",
            "--form",
            metavar="NAME=VALUE|@FILE",
            help="Add a part to a multipart form. A file may have ;type=… and ;filename=….",
        ),
    ] = None
    user: User = None
    digest: Annotated[bool, Option("--digest", help="Log in by Digest, not Basic.")] = False
    bearer: Annotated[str | None, Option(metavar="TOKEN", help="Send this token.")] = None
    http2: Annotated[bool, Option("--http2", help="Speak HTTP/2, with or without TLS.")] = False
    http_version: Annotated[
        Literal["1.1", "2", "auto"] | None, Option(help="auto lets TLS choose. [default: 1.1]")
    ] = None
    no_reuse: Annotated[bool, Option("--no-reuse", help="Open a connection for each request.")] = (
        False
    )
    resolve: Resolve = None
    stream: Annotated[
        Literal["sse", "lines", "openai"] | None, Option(help="Read the answer as events.")
    ] = None
    stream_max_ms: StreamMaxMs = None
    stream_max_events: StreamMaxEvents = None
    tls_options: TlsOptions

    def fields(self, url: str) -> dict[str, Any]:
        """The fields of a `request` that the flags give, with files read."""
        at_most_one(body=self.body, field=self.field, form=self.form)
        at_most_one(http2=self.http2, http_version=self.http_version)
        given: dict[str, Any] = {
            "headers": parse_headers(self.header) or None,
            "form": [split_pair(each, "=", "--field") for each in self.field or ()] or None,
            "multipart": [_part(each) for each in self.form or ()] or None,
            "auth": self._auth(),
            "version": "2" if self.http2 else self.http_version,
            "reuse": False if self.no_reuse else None,
            "tls": self.tls_options.tls(),
            "connect_to": connect_to(self.resolve, url),
            "stream": self.stream,
            "stream_max_ms": self.stream_max_ms,
            "stream_max_events": self.stream_max_events,
        }
        return {name: value for name, value in given.items() if value is not None} | self._body()

    def _auth(self) -> dict[str, str] | None:
        at_most_one(user=self.user, bearer=self.bearer)
        if self.user is not None:
            name, _, password = self.user.partition(":")
            scheme = "digest" if self.digest else "basic"
            return {"scheme": scheme, "username": name, "password": password}
        if self.digest:
            raise LabError("cli.needs", option="--digest", other="--user")
        return None if self.bearer is None else {"scheme": "bearer", "token": self.bearer}

    def _body(self) -> dict[str, Any]:
        """A file that a document could hold as text is sent as such, so its templates work."""
        if self.body is None or not self.body.startswith("@"):
            return {} if self.body is None else {"body": self.body}
        file = attached(self.body[1:])
        text = file["base64"].decode(errors="replace")
        is_text = len(file["base64"]) < MAX_BYTES // 2 and text.encode() == file["base64"]
        return {"body": text} if is_text else {"body_file": file}


def connect_to(resolve: str | None, url: str) -> str | None:
    """Read `--resolve`. In curl's form, it must name the URL's host and port."""
    named = _CURL_RESOLVE.fullmatch(resolve.strip()) if resolve else None
    if not named:
        return resolve
    target = parse_url(url, "http", "https", "ws", "wss", "grpc", "grpcs")
    if named[1].lower() not in ("*", target.host) or int(named[2]) != target.port:
        raise LabError("cli.resolve_other", value=cut(named[0], 120), target=str(target))
    return named[3]


def _part(given: str) -> dict[str, Any]:
    name, value = split_pair(given, "=", "--form")
    first, *settings = _PART_SETTING.split(value)
    said = dict(zip(settings[::2], settings[1::2], strict=True))
    content = {"file": attached(first[1:])} if first.startswith("@") else {"value": first}
    more = {"filename": said.get("filename"), "content_type": said.get("type")}
    return {"name": name, **content, **more}
