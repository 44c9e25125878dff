"""Options of a send that take several flags. Where curl has a flag for one, it has curl's name."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from cli_front.options import at_most_one, split_pair
from signallab.documents.attachments import File
from signallab.documents.files import MAX_BYTES
from signallab.errors import LabError

User = Annotated[str | None, Option("-u", "--user", metavar="NAME:PASSWORD", help="Log in.")]

_PART_SETTING = re.compile(r";\s*(type|filename)=")


class FlagGroup:
    """A dataclass of flags that are read together."""

    def options(self) -> dict[str, Any]:
        """The options that they stand for, with files read. One that is None was not given."""
        raise NotImplementedError


@dataclass(kw_only=True)
class TlsFlags(FlagGroup):
    """How to verify the server and to prove who we are."""

    insecure: Annotated[
        bool, Option("-k", "--insecure", help="Accept any certificate from the server.")
    ] = False
    cacert: Annotated[
        str | None, Option(metavar="FILE", help="Trust these authorities alone, as PEM.")
    ] = None
    cert: Annotated[str | None, Option(metavar="FILE", help="The client's certificate.")] = None
    key: Annotated[
        str | None, Option(metavar="FILE", help="Its private key, or '{{secret.NAME}}'.")
    ] = None
    server_name: Annotated[
        str | None, Option(metavar="NAME", help="The name to ask for and to verify in TLS.")
    ] = None

    def options(self) -> dict[str, Any]:
        tls: dict[str, Any] = {"verify": False} if self.insecure else {}
        for name, given in (("ca", self.cacert), ("cert", self.cert), ("key", self.key)):
            if given and given.startswith("{{"):
                tls[name] = given
            elif given is not None:
                tls[f"{name}_file"] = _attached(given)
        if self.server_name:
            tls["server_name"] = self.server_name
        return {"tls": tls or None}


@dataclass(kw_only=True)
class BodyFlags(FlagGroup):
    """The body of an HTTP request."""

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
            *("-F", "--form"),
            metavar="NAME=VALUE|@FILE",
            help="Add a part to a multipart form. A file may have ;type=… and ;filename=….",
        ),
    ] = None

    def options(self) -> dict[str, Any]:
        at_most_one(**asdict(self))
        if self.field:
            return {"form": [split_pair(each, "=", "--field") for each in self.field]}
        if self.form:
            return {"multipart": [_part(each) for each in self.form]}
        if self.body is None or not self.body.startswith("@"):
            return {"body": self.body}
        # A file that a document could hold as text is sent as such, so that its templates work.
        file = _attached(self.body[1:])
        text = file["base64"].decode(errors="replace")
        is_text = len(file["base64"]) < MAX_BYTES // 2 and text.encode() == file["base64"]
        return {"body": text} if is_text else {"body_file": file}


@dataclass(kw_only=True)
class AuthFlags(FlagGroup):
    """How an HTTP request logs in."""

    user: User = None
    digest: Annotated[bool, Option("--digest", help="Log in by Digest, not Basic.")] = False
    bearer: Annotated[str | None, Option(metavar="TOKEN", help="Send this token.")] = None
    oauth2: Annotated[
        str | None, Option(metavar="TOKEN_URL", help="Get tokens here, for --client or --user.")
    ] = None
    client: Annotated[str | None, Option(metavar="ID:SECRET", help="The OAuth2 client.")] = None
    scope: Annotated[str | None, Option(metavar="TEXT", help="The OAuth2 scope.")] = None

    def options(self) -> dict[str, Any]:
        if self.oauth2 is not None:
            at_most_one(oauth2=self.oauth2, digest=self.digest, bearer=self.bearer)
            client_id, _, secret = (self.client or "").partition(":")
            auth = {"scheme": "oauth2", "token_url": self.oauth2, "scope": self.scope}
            auth |= {"client_id": client_id, "client_secret": secret}
            return {"auth": auth | LoginFlags(user=self.user).options()}
        if self.client or self.scope:
            given = "--client" if self.client else "--scope"
            raise LabError("cli.needs", option=given, other="--oauth2")
        at_most_one(user=self.user, bearer=self.bearer)
        if self.user is not None:
            scheme = "digest" if self.digest else "basic"
            return {"auth": {"scheme": scheme} | LoginFlags(user=self.user).options()}
        if self.digest:
            raise LabError("cli.needs", option="--digest", other="--user")
        return {} if self.bearer is None else {"auth": {"scheme": "bearer", "token": self.bearer}}


@dataclass(kw_only=True)
class HttpVersionFlags(FlagGroup):
    """Which HTTP to speak."""

    http2: Annotated[bool, Option("--http2", help="Speak HTTP/2, with or without TLS.")] = False
    http_version: Annotated[
        Literal["1.1", "2", "auto"] | None, Option(help="auto lets TLS choose. [default: 1.1]")
    ] = None

    def options(self) -> dict[str, Any]:
        at_most_one(**asdict(self))
        return {"version": "2" if self.http2 else self.http_version}


@dataclass(kw_only=True)
class LoginFlags(FlagGroup):
    """A name and a password, as for an MQTT broker."""

    user: User = None

    def options(self) -> dict[str, Any]:
        name, _, password = (self.user or "").partition(":")
        return {"username": name, "password": password}


@dataclass(kw_only=True)
class PropertyFlags(FlagGroup):
    """The properties of an MQTT 5 message."""

    property: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE",
            help="content_type, response_topic, correlation_data, expiry_s, or user.NAME. "
            "Repeatable.",
        ),
    ] = None

    def options(self) -> dict[str, Any]:
        pairs = [each.partition("=")[::2] for each in self.property or ()]
        own = {name: value for name, value in pairs if not name.startswith("user.")}
        user = [(name.removeprefix("user."), value) for name, value in pairs if name not in own]
        return {"properties": own | {"user": user}} if pairs else {}


@dataclass(kw_only=True)
class WillFlags(FlagGroup):
    """An MQTT client's will."""

    will: Annotated[
        str | None, Option(metavar="TOPIC=PAYLOAD", help="Leave this will with the broker.")
    ] = None
    will_qos: Annotated[int, Option(metavar="0|1|2", help="Its quality of service.")] = 0
    will_retain: Annotated[bool, Option("--will-retain", help="Have it retained.")] = False
    trigger_will: Annotated[
        bool, Option("--trigger-will", help="Leave without DISCONNECT, so the will is published.")
    ] = False

    def options(self) -> dict[str, Any]:
        topic, _, payload = (self.will or "").partition("=")
        more = {"qos": self.will_qos, "retain": self.will_retain, "trigger": self.trigger_will}
        is_given = self.will is not None or any(more.values())
        return {"will": {"topic": topic, "payload": payload, **more}} if is_given else {}


@dataclass(kw_only=True)
class MulticastFlags(FlagGroup):
    """How a datagram to a multicast group leaves."""

    interface: Annotated[
        str | None, Option(metavar="NAME|IP", help="For multicast: where it leaves.")
    ] = None
    ttl: Annotated[
        int | None, Option(metavar="N", help="For multicast: how far it goes. [default: 1]")
    ] = None

    def options(self) -> dict[str, Any]:
        return {} if self == MulticastFlags() else {"multicast": asdict(self)}


def _attached(path: str) -> dict[str, Any]:
    """A file as a document or a command carries it. `-` is stdin."""
    return {"name": path} | File.read(Path("/dev/stdin" if path == "-" else path))


def _part(given: str) -> dict[str, Any]:
    name, value = split_pair(given, "=", "--form")
    first, *settings = _PART_SETTING.split(value)
    said = dict(zip(settings[::2], settings[1::2], strict=True))
    content = {"file": _attached(first[1:])} if first.startswith("@") else {"value": first}
    more = {"filename": said.get("filename"), "content_type": said.get("type")}
    return {"name": name, **content, **more}
