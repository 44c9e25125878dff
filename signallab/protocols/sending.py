"""How a protocol declares its single send. The tool, the flags and `Lab` all derive from that.

A declaration's options are its node's fields, with their types, limits and defaults, and whatever
fields it declares itself. It is a subclass of `SendOptions` in the protocol's `send.py`.
"""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast

from msgspec import NODEFAULT, Meta, Struct, defstruct, field, structs

from signallab.command_types import SingleSend
from signallab.documents.attaching import attach
from signallab.documents.fields import Part
from signallab.documents.nodes import Send
from signallab.documents.options import option
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.runtime.discovery import modules_named
from signallab.text import snake_case

S = TypeVar("S", bound=Struct)

#: In a tool's schema, these are shorter than what would derive from the field's type.
OBJECT = {"type": "object"}
INTEGER = {"type": "integer"}

HEADER_SYNTAX = "'NAME: VALUE'"
HEADERS = option(
    *("-H", "--header"),
    metavar=HEADER_SYNTAX,
    help="Add a header.",
    schema=OBJECT | {"additionalProperties": {"type": "string"}},
)
HEX = option(metavar="HEX", help="Send these bytes: 'de ad'.", about="or bytes, like de ad be ef")
TEXT = option(metavar="TEXT", help="Send this text.")

#: How the fields that several protocols have are offered.
_SHARED_MARKS = {
    "headers": HEADERS,
    "timeout_ms": option("--timeout", metavar="MS", help="For the whole exchange."),
    "tls": option(schema=OBJECT, about="verify: false, ca_file, cert_file, key_file, server_name"),
    "connect_to": option(
        "--resolve", metavar="ADDRESS", help="Connect here instead. Or HOST:PORT:ADDRESS."
    ),
    "proxy": option("-x", "--proxy", metavar="URL", help="Send through this HTTP proxy."),
    "stream_max_ms": option(metavar="MS", help="Cut the stream off then.", schema=INTEGER),
    "stream_max_events": option(help="Cut the stream off after so many events.", schema=INTEGER),
    "multicast": option(schema=OBJECT, about="{interface, ttl}"),
}


class SendOptions(Part):
    """The base of declarations. A subclass's docstring is its tool's description."""

    strict = True

    #: The command's line in `--help`.
    summary: ClassVar[str]
    #: The node, or the part of it that says what is sent.
    node: ClassVar[type[Part]]
    #: The node's fields that are not offered, such as those that a declared option replaces.
    left_out: ClassVar[tuple[str, ...]] = ()
    #: The node's fields that are offered under another name.
    renamed: ClassVar[dict[str, str]] = {}
    #: How each of the node's fields is offered. Without an entry, `a_field` is `--a-field`.
    marks: ClassVar[dict[str, Meta]] = {}
    #: The options that the command line takes by position. A name in brackets may be left out.
    positional: ClassVar[dict[str, str]] = {}
    #: Groups of options of which at most one may be given.
    exclusive: ClassVar[tuple[tuple[str, ...], ...]] = ()
    #: The options for which empty text is a message to send, and not the lack of one.
    may_be_empty: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def name(cls) -> str:
        """As in `signallab send NAME` and `send_NAME`: `http` for `HttpOptions`."""
        return snake_case(cls.__name__.removesuffix("Options"))

    @classmethod
    def with_node_fields(cls) -> type[Self]:
        """The subclass that also has the node's fields."""
        return cast(type[Self], _with_node_fields(cls))

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """Read loose values as the options, with the files that they name. None is the default."""
        kind = cls.with_node_fields()
        return cast(Self, read(attach(given, kind), kind)[0])

    def faults(self) -> Iterator[Problem]:
        for names in self.exclusive:
            if sum(bool(getattr(self, name)) for name in names) > 1:
                yield problem("command.one_of", names=names)

    def command(self) -> SingleSend[Any]:
        """What to ask of the engine."""
        raise NotImplementedError

    def failure(self, reply: Any) -> Problem | None:
        """Why this reply is not what the options expect, if it is not."""
        return None

    def value(self, name: str) -> Any:
        """One of the node's fields, by its name there."""
        return getattr(self, self.renamed.get(name, name))

    def build(self, kind: type[S], /, **given: Any) -> S:
        """Make a struct whose fields, but for those given, are the options of the same names."""
        shared = {name: self.value(name) for name in kind.__struct_fields__ if name not in given}
        built = kind(**shared, **given)
        faults = list(built.faults()) if hasattr(built, "faults") else []
        if faults:
            raise LabError(faults)
        return built


@cache
def _with_node_fields(sending: Any) -> Any:
    # What every sending node has, such as `id`, `retry` and `load`, means nothing in a single send.
    skipped = {*Send.__struct_fields__, *sending.left_out}
    fields = []
    for each in sorted(structs.fields(sending.node), key=lambda each: not each.required):
        name = sending.renamed.get(each.name, each.name)
        if each.name not in skipped and name not in sending.__struct_fields__:
            marks = sending.marks.get(name) or _SHARED_MARKS.get(name) or Meta()
            has_factory = each.default_factory is not NODEFAULT
            default = field(default_factory=each.default_factory) if has_factory else each.default
            fields.append((name, Annotated[each.type, marks], default))
    return defstruct(sending.__name__, fields, bases=(sending,), module=sending.__module__)


def declarations() -> list[type[SendOptions]]:
    """The declaration of every protocol that has a single send."""
    homes = {module.__name__ for module in modules_named("signallab.protocols", "send")}
    found = (each for each in SendOptions.__subclasses__() if each.__module__ in homes)
    return sorted(found, key=lambda each: each.name())
