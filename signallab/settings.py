"""What flags and the environment set for a whole engine or front. No command can change it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, ValidationError, convert

from signallab.errors import LabError, located
from signallab.network.addresses import Address, parse_target
from signallab.network.fence import parse_allowed
from signallab.text import cut
from signallab.wording import LANGUAGES

HEARTBEAT_S = 1.0
DEFAULT_MAX_JOBS = 256
DEFAULT_SECRETS_DIR = "/run/secrets/signallab"
MAX_INBOX = 1_000_000
MAX_CONNECT_S = 86_400
DAEMON_PORT = 7583


class EngineOptions(Struct, frozen=True, kw_only=True):
    """What an engine is started with, and passes on to every worker."""

    data_dir: str
    secrets: Literal["files", "system"] = "files"
    secrets_dir: str = DEFAULT_SECRETS_DIR
    allow_targets: tuple[str, ...] = ()
    max_jobs: int = DEFAULT_MAX_JOBS
    ray: str | None = None
    #: How many reports stay in the data folder. None keeps them all.
    keep_runs: int | None = None
    #: Leave credentials in the steps that a run streams to its caller, and nowhere else.
    show_credentials: bool = False
    #: Whether a load may read another process's name, CPU and memory. A lab host must be told to.
    allow_watch: bool = True
    #: Whether documents may have scripts and hooks. `mcp` and `serve` must be told to.
    allow_code: bool = False
    #: Count job ids from the clock, so that none that an earlier engine gave out comes again.
    lasting_job_ids: bool = False
    #: How often each process shows that it is alive. Its other waits are counted in these.
    heartbeat_s: float = HEARTBEAT_S


def data_folder(given: str | Path | None = None) -> Path:
    """The folder of reports and libraries: as given, else the environment's, else the default."""
    chosen = given or os.environ.get("SIGNALLAB_DATA_DIR") or "~/Documents/SignalLab"
    return Path(chosen).expanduser().absolute()


def engine_options(
    *,
    data_dir: str | Path | None = None,
    secrets: Literal["files", "system"] | None = None,
    secrets_dir: str | Path | None = None,
    allow_targets: Sequence[str] = (),
    max_jobs: int = DEFAULT_MAX_JOBS,
    ray: str | None = None,
    allow_code: bool = False,
) -> EngineOptions:
    """Fill in what was not given from the environment, then from the defaults."""
    listed = " ".join(allow_targets) or os.environ.get("SIGNALLAB_ALLOW_TARGETS", "")
    allowed = tuple(re.findall(r"[^\s,;]+", listed))
    for entry in allowed:
        parse_allowed(entry)
    return EngineOptions(
        data_dir=str(data_folder(data_dir)),
        secrets=secrets or "files",
        secrets_dir=str(Path(secrets_dir or DEFAULT_SECRETS_DIR).expanduser().absolute()),
        allow_targets=allowed,
        max_jobs=max_jobs,
        ray=ray or os.environ.get("SIGNALLAB_RAY") or None,
        allow_code=allow_code,
        heartbeat_s=_heartbeat_s(),
    )


def _heartbeat_s() -> float:
    """Tests shorten the heartbeat. Lengthen it to hold a process in a debugger."""
    name, least, most = "SIGNALLAB_HEARTBEAT_S", 0.05, 3600
    given = os.environ.get(name, "").strip() or HEARTBEAT_S
    try:
        seconds: float = convert(given, Annotated[float, Meta(ge=least, le=most)], strict=False)
    except ValidationError:
        raise LabError("node.range", field=name, min=least, max=most, value=given) from None
    return seconds


class MessengerSettings(Struct, frozen=True, kw_only=True):
    """The SIGNAL_* variables, checked and with their defaults."""

    account: str | None = None
    program: str = "signal-cli"
    socket: str | None = None
    tcp: Address | None = None
    inbox_size: int = 1000
    connect_s: float = 120
    #: None allows everyone.
    allowed: tuple[str, ...] | None = None

    @property
    def daemon(self) -> str | None:
        """Where it listens, or None if signal-cli is ours to start."""
        return self.socket or (str(self.tcp) if self.tcp else None)


def messenger_settings(environ: Mapping[str, str] = os.environ) -> MessengerSettings:
    """Read the environment. An empty variable counts as unset, as clients' templates leave some."""
    given = {name: value.strip() for name, value in environ.items() if value.strip()}
    defaults = MessengerSettings()

    def number(name: str, kind: type, least: int, most: int, default: float) -> Any:
        bounded: Any = Annotated[kind, Meta(ge=least, le=most)]
        try:
            return msgspec.convert(given.get(name, default), bounded, strict=False)
        except msgspec.ValidationError:
            value = cut(given[name], 40)
            raise LabError("node.range", field=name, min=least, max=most, value=value) from None

    account, socket, tcp = map(given.get, ("SIGNAL_ACCOUNT", "SIGNAL_CLI_SOCKET", "SIGNAL_CLI_TCP"))
    if account and not re.fullmatch(r"\+[1-9][0-9]{3,14}", account):
        raise LabError("bridge.account_invalid", value=cut(account, 40))
    if socket and tcp:
        raise LabError("command.one_of", names=["SIGNAL_CLI_SOCKET", "SIGNAL_CLI_TCP"])
    with located(field="SIGNAL_CLI_TCP"):
        address = parse_target(tcp, DAEMON_PORT) if tcp else None
    allowed = given.get("SIGNAL_ALLOWED_RECIPIENTS")
    return MessengerSettings(
        account=account,
        program=given.get("SIGNAL_CLI_BIN", defaults.program),
        socket=socket,
        tcp=address,
        inbox_size=number("SIGNAL_INBOX_SIZE", int, 1, MAX_INBOX, defaults.inbox_size),
        connect_s=number("SIGNAL_CONNECT_TIMEOUT", float, 0, MAX_CONNECT_S, defaults.connect_s),
        allowed=tuple(re.findall(r"[^\s,;]+", allowed)) if allowed else None,
    )


def second_client_settings() -> MessengerSettings:
    """For a client beside the MCP server: it keeps no messages, and needs a daemon to share."""
    settings = messenger_settings()
    if not settings.daemon:
        raise LabError("bridge.daemon_needed")
    return msgspec.structs.replace(settings, inbox_size=0)


def choose_language(asked: str | None = None) -> str:
    """The language asked for by flag or SIGNALLAB_LANG, else the locale's, else English."""

    def language_of(locale: str) -> str:
        return re.split(r"[-_.@]", locale)[0].lower()

    asked = asked or os.environ.get("SIGNALLAB_LANG")
    if asked:
        if language_of(asked) not in LANGUAGES:
            raise LabError("lang.unknown", value=asked, choices=LANGUAGES)
        return language_of(asked)
    locale = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    return language_of(locale) if language_of(locale) in LANGUAGES else "en"
