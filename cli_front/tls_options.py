"""The TLS flags of every command that connects to a server."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from signallab.documents.attachments import File


def attached(path: str) -> dict[str, Any]:
    """A file as a document or a command carries it. `-` is stdin."""
    return {"name": path} | File.read(Path("/dev/stdin" if path == "-" else path))


@dataclass(kw_only=True)
class TlsOptions:
    """How to verify the server and to prove who we are. The flags have curl's names."""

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

    def tls(self) -> dict[str, Any] | None:
        """The value of a `tls` field, with the files read. Without any flag it is None."""
        tls: dict[str, Any] = {"verify": False} if self.insecure else {}
        for name, given in (("ca", self.cacert), ("cert", self.cert), ("key", self.key)):
            if given and given.startswith("{{"):
                tls[name] = given
            elif given is not None:
                tls[f"{name}_file"] = attached(given)
        if self.server_name:
            tls["server_name"] = self.server_name
        return tls or None
