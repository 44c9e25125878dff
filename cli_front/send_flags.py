"""The flags of a single send, derived from its declaration. `load` and `listen` use some too."""

import re
from collections.abc import Collection
from dataclasses import field, make_dataclass
from typing import Annotated, Any

from msgspec import inspect
from typer import Argument

from cli_front import flag_groups as groups
from cli_front.derived_flags import flag_for, flag_names
from cli_front.options import at_most_one, parse_body, parse_headers
from signallab.documents.fields import fields_of, unwrap
from signallab.errors import LabError
from signallab.network.addresses import parse_url, with_scheme
from signallab.protocols.sending import HEADER_SYNTAX, SendOptions
from signallab.text import cut

#: The options that take several flags, by `protocol.option` or, for every protocol, by `option`.
_GROUPS: dict[str, type] = {
    "tls": groups.TlsFlags,
    "multicast": groups.MulticastFlags,
    **dict.fromkeys(("username", "password"), groups.LoginFlags),
    **dict.fromkeys(("http.body", "http.body_file"), groups.BodyFlags),
    **dict.fromkeys(("http.form", "http.multipart"), groups.BodyFlags),
    "auth": groups.AuthFlags,
    "http.version": groups.HttpVersionFlags,
    "mqtt.properties": groups.PropertyFlags,
    "mqtt.will": groups.WillFlags,
}
_CURL_RESOLVE = re.compile(r"([\w.*-]+):([0-9]{1,5}):([\w.-]+|\[.+\])")


class SendFlags:
    """The base of what `send_flags` makes."""

    sending: type[SendOptions]

    def given(self, url: str = "") -> dict[str, Any]:
        """The options that were given. `url` is where they send, unless it is among them."""
        given: dict[str, Any] = {}
        for option in fields_of(self.sending.with_node_fields()):
            value = getattr(self, option.name, None)
            if isinstance(value, groups.FlagGroup):
                given |= value.options()
            elif isinstance(value, bool):  # A switch turns its option's default around.
                given[option.name] = not option.default if value else None
            elif value is not None:
                given[option.name] = _parsed(option, value)
        for names in self.sending.exclusive:
            at_most_one(**{name: given.get(name) for name in names})
        if "connect_to" in given:
            url = url or with_scheme(given.get("url", ""))
            given["connect_to"] = _resolved(given["connect_to"], url)
        return {name: value for name, value in given.items() if value is not None}

    def read(self, more: dict[str, Any] | None = None, url: str = "") -> SendOptions:
        """The declaration's options, from the flags and else from `more`."""
        try:
            return self.sending.of((more or {}) | self.given(url))
        except LabError as error:
            flags = {
                each.name: flag_names(each)[0]
                for each in fields_of(self.sending.with_node_fields())
            }
            for params in (each.params for each in error.problems):  # They name options.
                if "names" in params:
                    params["names"] = [flags.get(name, name) for name in params["names"]]
                if "option" in params:
                    params["option"] = flags.get(params["option"], params["option"])
            raise


def send_flags(
    sending: type[SendOptions], *, only: Collection[str] = (), but: Collection[str] = ()
) -> type[SendFlags]:
    """A dataclass that gives a command the flags of these options."""
    options = {each.name: each for each in fields_of(sending.with_node_fields())}
    declared: list[tuple[str, Any, Any]] = []
    for name in dict.fromkeys([*sending.positional, *options]):
        if name in but or (only and name not in only):
            continue
        group = _GROUPS.get(f"{sending.name()}.{name}") or _GROUPS.get(name)
        if name in sending.positional:
            declared.append(_argument(options[name], sending.positional[name]))
        elif not group:
            declared.append(flag_for(options[name]))
        elif all(kind is not group for _, kind, _ in declared):
            declared.append((name, group, field()))
    namespace = {"sending": sending}
    return make_dataclass("Flags", declared, bases=(SendFlags,), namespace=namespace, kw_only=True)


def _parsed(option: inspect.Field, value: Any) -> Any:
    """Read a flag whose metavar promises a syntax of its own."""
    metavar = unwrap(option.type)[1].get("metavar", "")
    if metavar == HEADER_SYNTAX:
        return parse_headers(value)
    return parse_body(value) if metavar.endswith("|@FILE") else value


def _argument(option: inspect.Field, metavar: str) -> tuple[str, Any, Any]:
    argument = Argument(metavar=metavar, help=unwrap(option.type)[1].get("description"))
    if metavar.startswith("["):
        return option.name, Annotated[str | None, argument], field(default=None)
    return option.name, Annotated[str, argument], field()


def _resolved(resolve: str, url: str) -> str:
    """Read `--resolve`. In curl's form, it must name the URL's host and port."""
    named = _CURL_RESOLVE.fullmatch(resolve.strip())
    if not named:
        return resolve
    target = parse_url(url, "http", "https", "ws", "wss", "grpc", "grpcs")
    if named[1].lower() not in ("*", target.host) or int(named[2]) != target.port:
        raise LabError("cli.resolve_other", value=cut(named[0], 120), target=str(target))
    return named[3]
