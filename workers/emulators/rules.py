"""What the rules of every protocol share: hits, seeded chance and templated replies. No I/O."""

import random
import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from signallab.documents.emulators import Delayed
from signallab.documents.fields import texts
from signallab.documents.messages import HexPayload, TextPayload
from signallab.templating import Scope, compile_template, derive_seed
from signallab.text import from_hex

_REQUEST_PART = re.compile(r"\brequest\b(?:\.(\w+))?")


class Setting(Struct):
    """What all of an emulator's templates and chances draw on."""

    params: Mapping[str, str]
    seed: int
    node: str = ""


class Rule:
    """Numbered from 1. Each has its own stream of chance, which other traffic cannot shift."""

    def __init__(self, number: int, setting: Setting) -> None:
        self.number = number
        self.hits = 0
        self.chance = random.Random(derive_seed(setting.seed, "rule", number))
        self._scope = Scope(
            setting.params, seed=derive_seed(setting.seed, number), node_id=setting.node
        )
        self._scope.seed = setting.seed  # Generators draw from the rule's; `run.seed` shows this.

    def scope(self, request: dict[str, Any]) -> Scope:
        """What the reply to the latest hit sees."""
        scope = self._scope
        scope.variables["request"] = request
        scope.begin(self.hits)
        return scope

    def delay_s(self, timing: Delayed) -> float:
        jitter = timing.jitter_ms and timing.jitter_ms * self.chance.random()
        return (timing.delay_ms + jitter) / 1000


def is_fixed(reply: Struct) -> bool:
    """Whether a reply is the same every time, and so can be built once."""
    return not any(
        use.kind == "generated" or use.name == "request"
        for text in texts(reply)
        for use in compile_template(text.value).uses
    )


def parts_read(reply: Struct, known: tuple[str, ...]) -> tuple[str, ...]:
    """The parts of `request` that a reply may read, so that no other is worked out for it."""
    named = {
        part
        for text in texts(reply)
        if any(use.name == "request" for use in compile_template(text.value).uses)
        for part in _REQUEST_PART.findall(text.value)
    }
    return tuple(named) if named <= set(known) else known


def payload_renderer(payload: TextPayload | HexPayload) -> Callable[[Scope], bytes]:
    if isinstance(payload, HexPayload):
        digits = compile_template(payload.hex)
        return lambda scope: from_hex(digits.render(scope))
    text = compile_template(payload.text)
    return lambda scope: text.render(scope).encode()
