"""What all of an emulator's rules draw on."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec import Struct, field

from signallab.templating import Scope
from workers.emulators.exchanges import RawExchange
from workers.emulators.state import State

Render = Callable[[Scope], Any]


class Planned(NamedTuple):
    """An entry of `then`, rendered. `action` is a Callback, or the protocol's own message."""

    after_s: float
    action: Any


def _cannot_send(send: Any) -> Render:
    raise NotImplementedError(f"nothing sends {type(send).__name__}")


class EmulatorContext(Struct):
    """An emulator's parameters, seed and state, and its ways of sending."""

    params: Mapping[str, str]
    seed: int
    node: str = ""
    state: State = field(default_factory=State)
    #: How often the document has been swapped.
    version: int = 0
    #: Compiles a `send` of the emulator's protocol.
    renderer: Callable[[Any], Render] = _cannot_send
    #: Carries out the `then` of an exchange.
    follow: Callable[[RawExchange, list[Planned]], None] = lambda exchange, planned: None
