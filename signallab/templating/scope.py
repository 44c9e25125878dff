"""What a template can read, and the seeded random numbers that it draws."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

ALL_BITS = 2**64 - 1
#: SplitMix64's step.
_GOLDEN = 0x9E3779B97F4A7C15
#: A node's executions are one step apart, so the draws within one take a far longer stride.
_NODE_STRIDE = _GOLDEN << 44 & ALL_BITS
_NO_SECRETS: Mapping[str, str] = {}


class Scope:
    """What a template can see. A node has a scope for each execution, and a journey for each user.

    A user's scope has the journey's `node_id` at first, and `begin_pass` starts each pass. Whoever
    runs a step then sets `node_id` and `counter`, which leaves the user's random stream alone.
    """

    __slots__ = (
        "_stride",
        "counter",
        "due_s",
        "key",
        "node_id",
        "params",
        "pass_number",
        "position",
        "run_id",
        "secrets",
        "seed",
        "user",
        "variables",
    )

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
        #: The seed of this node's or this user's stream.
        self.key = derive_seed(seed, node_id, user) if user else derive_seed(seed, node_id)
        self.begin(1)
        if user:
            self.begin_pass(0)

    def begin(self, counter: int) -> None:
        """Start an execution of a node. Its draws depend on seed, node and counter alone."""
        self.counter = counter
        #: Where the stream stands. Setting it back to an earlier value repeats the draws.
        self.position: int | None = self.key + counter * _GOLDEN
        self._stride = _NODE_STRIDE

    def begin_pass(self, number: int) -> None:
        """Start a user's pass. Its draws depend on seed, journey, user and pass alone."""
        self.pass_number = number
        self.position = None  # Many passes draw nothing, so the first draw works it out.
        self._stride = _GOLDEN

    def draw(self) -> int:
        """The next 64 random bits. This is `random_bits` written out, as it is a hot path."""
        position = self.position
        if position is None:
            position = random_bits(self.key, self.pass_number)
        self.position = bits = position + self._stride & ALL_BITS
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & ALL_BITS
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & ALL_BITS
        return bits ^ bits >> 31


Expression = Callable[[Scope], Any]


class Constant:
    """An expression that is a literal, so that its value is known before rendering."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self, _: Scope) -> Any:
        return self.value


def random_bits(key: int, position: int) -> int:
    """The 64 bits at any position of the SplitMix64 stream that `key` seeds."""
    bits = key + position * _GOLDEN & ALL_BITS
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & ALL_BITS
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & ALL_BITS
    return bits ^ bits >> 31


def derive_seed(seed: int, *stream: object) -> int:
    """A 64-bit seed for one named random stream, independent of all the others."""
    return int.from_bytes(hashlib.blake2b(repr((seed, *stream)).encode(), digest_size=8).digest())
