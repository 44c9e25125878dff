"""What all the requests of a script have in common."""

from collections.abc import Iterator
from typing import Annotated

from signallab.documents.fields import about
from signallab.problems import Problem, problem
from signallab.protocols.grpc.protos import ProtoFile
from signallab.protocols.http.request import Request

_OF_ONE_REQUEST = ("method", "body", "body_file", "form", "multipart")


class RequestDefaults(Request, kw_only=True):
    """An http node's `request` without method and body. `url` is the base of relative URLs."""

    url: Annotated[str, about(scope="setup")] = ""
    proto: ProtoFile | None = None

    def faults(self) -> Iterator[Problem]:
        usual = Request(url="")
        for name in _OF_ONE_REQUEST:
            if getattr(self, name) != getattr(usual, name):
                yield problem("script.not_a_default", field=name)
        yield from super().faults()
