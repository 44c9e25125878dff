"""Documents from what people already have: OpenAPI, HAR, curl, Postman, WireMock and access logs.

Importing sends nothing. `formats` tells them apart, and each has a module of its own.
"""

from typing import Annotated, Any, Literal

from msgspec import Struct

from signallab.credentials.secret_names import secrets_sentence, stand_ins_sentence
from signallab.documents.fields import Part, about
from signallab.documents.load_shapes import Speed
from signallab.problems import Problem
from signallab.wording import Wording

Kind = Literal["journey", "emulator"]


class ImportOptions(Part, kw_only=True):
    """How to import. WireMock mappings are an emulator, and all else is a journey by default."""

    kind: Kind | None = None
    base_url: str = ""
    writes: bool = False
    hosts: list[str] = []
    assets: bool = False
    #: A Postman environment: a path, or its JSON.
    env: str = ""
    users: Annotated[int, about(ge=1)] | None = None
    seconds: Annotated[float, about(ge=0.1, le=86_400)] | None = None
    speed: Speed | None = None


class Imported(Struct, kw_only=True):
    """A document, with what could not be carried over and the secrets that it needs."""

    format: str
    kind: Kind
    document: dict[str, Any]
    secrets: list[str] = []
    #: In an emulator, the names of the credentials that made-up values stand in for.
    replaced: list[str] = []
    warnings: list[Problem] = []

    def sentences(self, words: Wording) -> list[str]:
        """Says what took the place of credentials, if anything did."""
        if self.secrets:
            return [secrets_sentence(self.secrets, words)]
        return [stand_ins_sentence(self.replaced, words)] if self.replaced else []
