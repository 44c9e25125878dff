"""An emulator's rule of any protocol: its hits, its scope and its random numbers. No I/O."""

import math
import random
from statistics import NormalDist
from typing import Any

from signallab.documents.emulators.base import Delayed
from signallab.templating import derive_seed
from signallab.templating.scope import Scope
from workers.emulators.context import EmulatorContext

MAX_DRAWN_DELAY_MS = 60_000
_Z_99 = NormalDist().inv_cdf(0.99)


class Rule:
    """A rule, numbered from 1. Each has its own random stream, so other traffic cannot shift it."""

    def __init__(self, number: int, context: EmulatorContext) -> None:
        self.number = number
        self.context = context
        self.hits = 0
        self._chance: random.Random | None = None
        # A changed rule counts its hits from 1 again. The version keeps it from repeating UUIDs.
        self._stream = (number, context.version) if context.version else (number,)
        seed = derive_seed(context.seed, *self._stream)
        self._scope = Scope(context.params, seed=seed, node_id=context.node)
        # This only sets what `run.seed` shows. Generators still draw from the rule's seed.
        self._scope.seed = context.seed
        if "state" not in context.params:  # A stored document may have a parameter of this name.
            self._scope.variables["state"] = context.state.values.current

    @property
    def chance(self) -> random.Random:
        """The seeded source of this rule's delays and random choices."""
        if self._chance is None:
            self._chance = random.Random(derive_seed(self.context.seed, "rule", *self._stream))
        return self._chance

    def scope(self, request: dict[str, Any]) -> Scope:
        """The scope for the templates of the latest hit. A hot path."""
        scope = self._scope
        scope.variables["request"] = request
        scope.begin(self.hits)
        return scope

    def delay_s(self, timing: Delayed) -> float:
        """Draw the delay of one reply."""
        ms = timing.delay_ms + (timing.jitter_ms and timing.jitter_ms * self.chance.random())
        if timing.delay:
            spread = math.log(timing.delay.p99_ms / timing.delay.p50_ms) / _Z_99
            drawn = self.chance.lognormvariate(math.log(timing.delay.p50_ms), spread)
            ms += min(drawn, MAX_DRAWN_DELAY_MS)
        return ms / 1000
