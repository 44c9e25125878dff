"""How to reach signal-cli, as the environment says."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from signallab.errors import LabError, located
from signallab.network.addresses import Address, parse_target
from signallab.text import cut

MAX_INBOX = 1_000_000
MAX_CONNECT_S = 86_400
DAEMON_PORT = 7583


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
