"""The options that commands share. A parameter annotated with one of these classes brings them."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec.structs import replace
from typer import Option

from signallab.client import Client
from signallab.documents.files import read_bytes, undecodable_line
from signallab.errors import LabError
from signallab.settings import DEFAULT_MAX_JOBS, EngineOptions, engine_options
from signallab.text import cut

Params = Annotated[
    list[str] | None, Option("-p", "--param", metavar="NAME=VALUE", help="Set a parameter.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Make random choices repeatable.")]
LibraryPath = Annotated[
    str | None, Option("--library", metavar="PATH", help="Instead of the data folder's library.")
]
EmulatorsPath = Annotated[
    str | None,
    Option(
        "--library", "--emulators", metavar="PATH", help="Instead of the data folder's library."
    ),
]
Duration = Annotated[
    float | None,
    Option("--for", metavar="SECONDS", min=0, help="Stop after this long, not at Ctrl+C."),
]
Replace = Annotated[bool, Option("--replace", help="Overwrite the file that -o names.")]
DataDir = Annotated[
    str | None,
    Option(metavar="PATH", help="Holds runs/ and the libraries. [env: SIGNALLAB_DATA_DIR]"),
]


@dataclass(kw_only=True)
class LocalEngineFlags:
    """The options of an engine on this machine."""

    data_dir: DataDir = None
    secrets: Annotated[
        Literal["files", "system"] | None, Option(help="Where secrets come from. [default: files]")
    ] = None
    secrets_dir: Annotated[
        str | None, Option(metavar="PATH", help="The folder of secrets, one file each.")
    ] = None
    allow_target: Annotated[
        list[str] | None,
        Option(
            metavar="HOST|CIDR",
            help="Confine all traffic to these. Repeatable. [env: SIGNALLAB_ALLOW_TARGETS]",
        ),
    ] = None
    ray: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="The Ray cluster for loads. [env: SIGNALLAB_RAY]"),
    ] = None

    def options(self, max_jobs: int = DEFAULT_MAX_JOBS) -> EngineOptions:
        """The engine's options: these flags, then the environment, then the defaults."""
        return engine_options(
            data_dir=self.data_dir,
            secrets=self.secrets,
            secrets_dir=self.secrets_dir,
            allow_targets=self.allow_target or (),
            max_jobs=max_jobs,
            ray=self.ray,
            allow_code=self.runs_code(),
        )

    def runs_code(self) -> bool:
        """A command runs the scripts that its own user names."""
        return True


@dataclass(kw_only=True)
class EngineFlags(LocalEngineFlags):
    """Where the work happens: in a private engine, or with `server` on a lab host."""

    server: Annotated[
        str | None, Option(metavar="URL", help="Work on a lab host. [env: SIGNALLAB_SERVER]")
    ] = None
    token_file: Annotated[
        str | None,
        Option(metavar="PATH", help="Its token. [env: SIGNALLAB_TOKEN_FILE, SIGNALLAB_TOKEN]"),
    ] = None

    def __post_init__(self) -> None:
        if self.server is None:
            self.server = os.environ.get("SIGNALLAB_SERVER")
        # A lab host ignores these. Refuse them, or a user would rely on a fence that is absent.
        for name in HostEngineFlags.__dataclass_fields__ if self.server else ():
            if getattr(self, name, None):
                raise LabError("option.not_with_server", option=f"--{name.replace('_', '-')}")

    def require_server(self) -> None:
        """Refuse a command that makes sense only on a lab host, if none was named."""
        if not self.server:
            raise LabError("cli.server_required")

    def client(self) -> Client:
        """A new client. Its engine starts at its first call."""
        if self.server:
            from signallab.client.remote import RemoteClient
            from signallab.client.tokens import read_token

            return RemoteClient(self.server, read_token(self.token_file))
        from signallab.client.embedded import EmbeddedClient

        return EmbeddedClient(self.options())

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Client]:
        """A client whose engine is starting already, while the caller prepares its call."""
        from signallab.client.embedded import EmbeddedClient

        async with self.client() as client:
            if isinstance(client, EmbeddedClient):
                client.start()
                await asyncio.sleep(0)  # The process is spawned in its task's first step.
            yield client


@dataclass(kw_only=True)
class HostEngineFlags(LocalEngineFlags):
    """An engine that takes its documents from others."""

    allow_code: Annotated[
        bool, Option("--allow-code", help="Run clients' Python scripts and hooks, as this user.")
    ] = False

    def runs_code(self) -> bool:
        return self.allow_code


@dataclass(kw_only=True)
class AssistantEngineFlags(EngineFlags, HostEngineFlags):
    """The engine of `signallab mcp`."""


@dataclass(kw_only=True)
class RunEngineFlags(EngineFlags):
    """The engine of a command that prints a run as it goes."""

    show_credentials: Annotated[
        bool, Option("--show-credentials", help="Unmask them in this terminal, and in no file.")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.server and self.show_credentials:
            raise LabError("option.not_with_server", option="--show-credentials")

    def options(self, max_jobs: int = DEFAULT_MAX_JOBS) -> EngineOptions:
        return replace(super().options(max_jobs), show_credentials=self.show_credentials)


def split_pair(text: str, separator: str, option: str) -> tuple[str, str]:
    """Split `NAME=VALUE` at its first separator. `option` is the flag, for the error."""
    name, found, value = text.partition(separator)
    if not found or not name.strip():
        form = f"NAME{separator}VALUE"
        raise LabError("cli.pair", option=option, form=form, value=cut(text, 60))
    return name.strip(), value


def parse_params(given: list[str] | None) -> dict[str, str]:
    """Read every `--param NAME=VALUE`."""
    return dict(split_pair(each, "=", "--param") for each in given or ())


def parse_headers(given: list[str] | None) -> list[tuple[str, str]]:
    """Read every `--header 'NAME: VALUE'`, keeping their order and repeats."""
    pairs = (split_pair(each, ":", "--header") for each in given or ())
    return [(name, value.strip()) for name, value in pairs]


def parse_body(given: str | None) -> str | None:
    """Read `--body`: the text itself, `@FILE`, or `@-` for stdin."""
    if given is None or not given.startswith("@"):
        return given
    path = "/dev/stdin" if given == "@-" else given[1:]
    try:
        return read_bytes(path).decode()
    except UnicodeDecodeError as error:
        raise LabError("file.encoding", path=path, line=undecodable_line(error)) from None


def at_most_one(**given: object) -> None:
    """Refuse options that exclude each other. One that was not given is None or False."""
    names = [name for name, value in given.items() if value is not None and value is not False]
    if len(names) > 1:
        raise LabError("cli.exclusive", options=[f"--{name.replace('_', '-')}" for name in names])
