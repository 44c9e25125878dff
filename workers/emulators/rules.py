"""What the rules of every protocol share: hits, seeded chance and templated replies. No I/O."""

import random
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct

from signallab.documents.emulators import Delayed
from signallab.documents.fields import texts
from signallab.errors import LabError
from signallab.templating import Scope, compile_template, derive_seed
from workers.emulators.exchanges import Kept, Ledger

Reply = TypeVar("Reply")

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


class ReplyRule(Rule, ABC, Generic[Reply]):
    """A rule with one reply or none, as every protocol but HTTP has."""

    def __init__(
        self, number: int, timing: Delayed, reply: Struct | None, setting: Setting
    ) -> None:
        super().__init__(number, setting)
        self.timing = timing
        self.is_delayed = bool(timing.delay_ms or timing.jitter_ms)
        self.varies = reply is not None and not is_fixed(reply)
        self.fixed = None if reply is None or self.varies else self.render(self.scope({}))

    @abstractmethod
    def match(self, request: Any) -> str | None:
        """What matched, which templates see as `match`, or None."""

    @abstractmethod
    def view(self, request: Any, match: str) -> dict[str, Any]:
        """What templates see as `request`."""

    @abstractmethod
    def render(self, scope: Scope) -> Reply: ...


R = TypeVar("R", bound=ReplyRule[Any])


def consult(rules: Sequence[R], kept: Kept, ledger: Ledger) -> R | None:
    """Find the first rule that matches, count it, and leave its reply in `kept`. A hot path."""
    for rule in rules:
        if (match := rule.match(kept.request)) is None:
            continue
        rule.hits += 1
        kept.rule, kept.reply = rule.number, rule.fixed
        if rule.varies:
            try:
                kept.reply = rule.render(rule.scope(rule.view(kept.request, match)))
            except LabError as error:
                ledger.fail(kept, error.problem)
        return rule
    ledger.unmatched += 1
    return None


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
