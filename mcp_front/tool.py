"""How a tool is declared: a struct of arguments, and a function whose docstring describes it."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

from msgspec import Meta

from mcp_front.progress import CallProgress
from signallab.client import Client
from signallab.documents.fields import Part
from signallab.problems import Problem, problem
from signallab.wording import Wording


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the command line chose. No tool argument can change it."""

    language: str = "en"
    data_dir: str | None = None
    library: str | None = None
    emulators: str | None = None
    #: Where the engine reads secrets, if that is a folder on the user's own machine.
    secrets_dir: str | None = None
    #: How many exports stay in the data folder. None keeps them all.
    keep_runs: int | None = None


class Arguments(Part):
    """A tool's arguments. The annotations give its schema, and `faults` checks between them."""

    strict = True

    def exactly_one(self, *names: str) -> list[Problem]:
        """An empty value beside a real one counts as absent: models fill in unused arguments."""
        given = [value for name in names if (value := getattr(self, name)) is not None]
        if len(list(filter(None, given)) or given) == 1:
            return []
        return [problem("command.one_of", names=names)]


def shown_as(**schema: Any) -> Meta:
    """Annotate an argument with the schema to show, where the derived one is long or too narrow."""
    return Meta(extra_json_schema={"schema": schema})


Undo = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class ToolCall:
    """What a tool works with. `progress` reaches the client only if it asked for progress."""

    client: Client
    words: Wording
    settings: Settings
    progress: CallProgress
    #: What to do if the answer is never sent. Jobs started through `client` are stopped already.
    undo: list[Undo]
    #: The client that all calls share, for what must outlive this one even if it is cancelled.
    shared_client: Client


@dataclass(frozen=True)
class ToolResult:
    """A tool's result, before it is folded to fit.

    `data` becomes structuredContent and may hold structs; each Problem in it gains its `message`.
    The text is `summary`, the warnings, and `lines`, or the data as JSON if `lines` is None.
    """

    data: Any
    summary: str = ""
    lines: Sequence[str] | None = None
    warnings: Sequence[Problem] = ()
    #: A sentence on how to get whatever folding leaves out.
    rest: str = ""
    #: Picks the list items, and the lines, that folding leaves out last.
    essential: Callable[[Any], bool] = lambda _: False
    png: bytes | None = None


A = TypeVar("A", bound=Part)
Perform = Callable[[A, ToolCall], Awaitable[ToolResult]]


@dataclass(frozen=True)
class Tool:
    """What `@tool` makes of a function: its entry in the tool list, and the code to call."""

    name: str
    description: str
    arguments: type[Part]
    perform: Perform[Any]
    read_only: bool
    destructive: bool
    #: Changes the raw arguments before they are read. It runs in a thread, so it may read files.
    prepare: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    #: Another tool, whose entry in the list describes the arguments that both have.
    like: "Tool | None" = None


def tool(
    *,
    read_only: bool = False,
    destructive: bool = False,
    name: str | None = None,
    like: Tool | None = None,
) -> Callable[[Perform[A]], Tool]:
    """Declare `async def name(arguments: Arguments, call: ToolCall) -> ToolResult` as a tool."""

    def declare(perform: Perform[A]) -> Tool:
        arguments = next(iter(get_type_hints(perform).values()))
        description = " ".join((perform.__doc__ or "").split())
        return Tool(
            name or perform.__name__,
            description,
            arguments,
            perform,
            read_only,
            destructive,
            like=like,
        )

    return declare


@dataclass(frozen=True)
class ToolSet:
    """One MCP server. `on_start` runs in the background: `initialize` does not wait for it."""

    name: str
    instructions: str
    tools: Sequence[Tool]
    on_start: Callable[[Client], Coroutine[Any, Any, object]] | None = None
