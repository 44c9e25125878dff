"""How a connection is secured and where it goes, for every protocol that has TLS."""

from collections.abc import Iterator
from typing import Annotated, Any

from signallab import addresses
from signallab.documents.fields import Part, about
from signallab.errors import Problem, problem

#: Room for a bundle of all public authorities.
MAX_PEM = 2**20

Pem = Annotated[str, about(sees="run", max_length=MAX_PEM)]


def _optional_host(text: str, _: Any) -> None:
    if text.strip():
        addresses.parse_host(text)


def _host_or_target(text: str, _: Any) -> None:
    if text.strip():
        addresses.parse_connect_to(text, 1)


ConnectTo = Annotated[
    str, about("host or host:port to connect to instead", sees="run", form=_host_or_target)
]


class Tls(Part, kw_only=True, omit_defaults=True):
    """Inside the engine, certificates and keys are PEM text and never paths."""

    verify: bool = True
    ca: Pem = ""
    cert: Pem = ""
    key: Pem = ""
    server_name: Annotated[str, about(sees="run", form=_optional_host)] = ""

    def faults(self) -> Iterator[Problem]:
        if self.key and not self.cert:
            yield problem("node.required", field="cert")
