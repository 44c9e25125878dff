"""How a connection is secured and where it goes, for every protocol that has TLS."""

from collections.abc import Iterator
from typing import Annotated, Any

from signallab.documents.attachments import File
from signallab.documents.fields import Part, about
from signallab.network import addresses
from signallab.problems import Problem, problem

#: Room for a bundle of all public authorities.
MAX_PEM = 2**20

Pem = Annotated[str, about("PEM text", scope="run", max_length=MAX_PEM)]


def _optional_host(text: str, _: Any) -> None:
    if text.strip():
        addresses.parse_host(text)


def _host_or_target(text: str, _: Any) -> None:
    if text.strip():
        addresses.parse_connect_to(text, 1)


ConnectTo = Annotated[
    str, about("host or host:port to connect to instead", scope="run", rule=_host_or_target)
]


def text_or_file_faults(part: Part, *names: str) -> Iterator[Problem]:
    """Refuse each PEM that is given both as text and as a file."""
    for name in names:
        if getattr(part, name) and getattr(part, f"{name}_file"):
            yield problem("command.one_of", field=name, names=[name, f"{name}_file"])


class Tls(Part, kw_only=True, omit_defaults=True):
    """Each of `ca`, `cert` and `key` is PEM text, such as a secret, or else a file."""

    verify: bool = True
    ca: Pem = ""
    cert: Pem = ""
    key: Pem = ""
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    server_name: Annotated[str, about(scope="run", rule=_optional_host)] = ""

    def faults(self) -> Iterator[Problem]:
        yield from text_or_file_faults(self, "ca", "cert", "key")
        if (self.key or self.key_file) and not (self.cert or self.cert_file):
            yield problem("node.required", field="cert")
