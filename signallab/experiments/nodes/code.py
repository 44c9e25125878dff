"""The node that calls a user's own Python, and what all requests of such code have in common."""

from collections.abc import Iterator
from typing import Annotated

from signallab.documents.fields import about
from signallab.documents.nodes import ANY_VARIABLE, Node
from signallab.problems import Problem, problem
from signallab.protocols.grpc.protos import ProtoFile
from signallab.protocols.http.request import Request
from signallab.scripts.files import Code

_OF_ONE_REQUEST = ("method", "body", "body_file", "form", "multipart")


class Python(Node):
    """Calls a function of `user`, which may set `user.vars`. See recipes.script."""

    in_journey = True
    example = {"call": {"name": "a.py:f", "text": "def f(user): ..."}}

    call: Code

    def sets(self, port: str) -> tuple[str, ...]:
        return (ANY_VARIABLE,)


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
