"""What a template can read, and the seeded random numbers that it draws."""

import hashlib
from collections.abc import Mapping
from time import time_ns
from typing import Any

_ALL_BITS = 0xFFFFFFFFFFFFFFFF
#: SplitMix64's step and multipliers.
_GOLDEN = 0x9E3779B97F4A7C15
_FIRST_MIX = 0xBF58476D1CE4E5B9
_SECOND_MIX = 0x94D049BB133111EB
#: A node's executions are one step apart, so the draws within one take a far longer stride.
_NODE_STRIDE = _GOLDEN << 44 & _ALL_BITS
_NO_SECRETS: Mapping[str, str] = {}


class Scope:
    """What a template can see. A node has a scope for each execution, and a journey for each user.

    A user's scope has the journey's `node_id` at first, and `begin_pass` starts each pass. Each
    step then calls `begin_step`, which leaves the user's random stream alone.
    """

    def __init__(
        self,
        params: Mapping[str, str],
        *,
        variables: dict[str, Any] | None = None,
        secrets: Mapping[str, str] | None = None,
        run_id: int = 0,
        seed: int = 0,
        node_id: str = "",
        user: int = 0,
    ) -> None:
        self.params = params
        self.variables = {} if variables is None else variables
        self.secrets = secrets or _NO_SECRETS
        self.run_id = run_id
        self.seed = seed
        self.node_id = node_id
        #: From 1 across all shards, and 0 outside a journey.
        self.user = user
        #: The user's pass, from 1, and 0 during `setup`.
        self.pass_number = 0
        #: When this send is due, in seconds since its repeat or load began.
        self.due_s = 0.0
        #: What a script has given its request under way.
        self.arguments: list[bytes] | None = None
        #: The seed of this node's or this user's stream.
        self.key = derive_seed(seed, node_id, user) if user else derive_seed(seed, node_id)
        self.begin(1)
        if user:
            self.begin_pass(0)

    def begin(self, counter: int) -> None:
        """Start an execution of a node. Its draws depend on seed, node and counter alone."""
        self.counter = counter
        #: Where the stream stands. Setting it back to an earlier value repeats the draws.
        self.position = self.key + counter * _GOLDEN & _ALL_BITS
        self._stride = _NODE_STRIDE
        self._now_ms = 0

    def begin_pass(self, number: int) -> None:
        """Start a user's pass. Its draws depend on seed, journey, user and pass alone."""
        self.pass_number = number
        self.position = random_bits(self.key, number)
        self._stride = _GOLDEN

    def begin_step(self, node_id: str, counter: int) -> None:
        """Start a step of a pass."""
        self.node_id = node_id
        self.counter = counter
        self._now_ms = 0

    def now_ms(self) -> int:
        """The Unix time. It is read once for each send, so a signature and its header agree."""
        if not self._now_ms:
            self._now_ms = time_ns() // 1_000_000
        return self._now_ms

    def let_time_pass(self) -> None:
        """Have `now_ms` read the clock again, as for the next piece of a stream."""
        self._now_ms = 0

    def draw(self) -> int:
        """The next 64 random bits."""
        self.position = self.position + self._stride & _ALL_BITS
        return random_bits(self.position, 0)

    def fork(self) -> "Scope":
        """A copy that goes on from here by itself, with variables of its own."""
        own = Scope(self.params, variables=dict(self.variables), secrets=self.secrets)
        own.run_id, own.seed, own.node_id = self.run_id, self.seed, self.node_id
        own.user, own.pass_number, own.counter = self.user, self.pass_number, self.counter
        own.due_s, own.key = self.due_s, self.key
        own.position, own._stride = self.position, self._stride
        return own


class Expression:
    """A node of a template's tree."""

    def evaluate(self, scope: Scope) -> Any:
        """Its value, or a LabError."""
        raise NotImplementedError


class LiteralValue(Expression):
    """A literal, whose value is known before rendering."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def evaluate(self, scope: Scope) -> Any:
        return self.value


def random_bits(key: int, position: int) -> int:
    """The 64 bits at any position of the SplitMix64 stream that `key` seeds."""
    bits = key + position * _GOLDEN & _ALL_BITS
    bits = (bits ^ bits >> 30) * _FIRST_MIX & _ALL_BITS
    bits = (bits ^ bits >> 27) * _SECOND_MIX & _ALL_BITS
    return bits ^ bits >> 31


def derive_seed(seed: int, *stream: object) -> int:
    """A 64-bit seed for one named random stream, independent of all the others."""
    return int.from_bytes(hashlib.blake2b(repr((seed, *stream)).encode(), digest_size=8).digest())
