"""What an impairment relay does to traffic."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec.structs import asdict

from signallab.documents.fields import Part, about
from signallab.documents.files import parse_json
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.problems import Problem, problem

Preset = Literal["lan", "wifi", "4g", "satellite", "intermittent", "offline"]
PRESETS: dict[str, dict[str, Any]] = {
    "lan": {"latency_ms": 1, "jitter_ms": 1},
    "wifi": {
        "latency_ms": 20,
        "jitter_ms": 30,
        "loss": 0.01,
        "burst_start": 0.01,
        "burst_length": 3,
        "duplicate": 0.005,
        "reorder": 0.02,
    },
    "4g": {"latency_ms": 60, "jitter_ms": 25, "loss": 0.005, "reorder": 0.005, "rate_kbps": 20_000},
    "satellite": {"latency_ms": 300, "jitter_ms": 30, "loss": 0.01, "rate_kbps": 2000},
    "intermittent": {
        "latency_ms": 30,
        "jitter_ms": 20,
        "burst_start": 0.03,
        "burst_length": 15,
        "stall": 0.002,
    },
    "offline": {"offline": True},
}

#: The settings that apply to only one protocol.
_ONLY = {
    "udp": ["loss", "duplicate", "corrupt", "reorder", "burst_start", "drop_first", "drop_every"],
    "tcp": [
        *("reset", "stall", "cut_after_bytes", "slice_bytes"),
        *("cut_after_ms", "refuse", "refuse_first"),
    ],
}

Delay = Annotated[float, about(ge=0, le=60_000)]
Chance = Annotated[float, about(ge=0, le=1)]
Count = Annotated[int, about(ge=0, le=10**12)]
#: `up` is from the client to the target, and `down` is back.
Direction = Literal["up", "down"]
DIRECTIONS: tuple[Direction, ...] = ("up", "down")
#: How a cut ends a connection: with RST, or with an orderly FIN.
CutBy = Literal["reset", "close"]


class OneWay(Part, kw_only=True):
    """What happens to the traffic of one direction."""

    preset: Annotated[Preset, about("keys beside it override its values")] | None = None
    latency_ms: Delay = 0
    jitter_ms: Delay = 0
    rate_kbps: Annotated[float, about("0 is unlimited", ge=0, le=10_000_000)] = 0
    offline: bool = False
    loss: Annotated[Chance, about("UDP")] = 0
    duplicate: Annotated[Chance, about("UDP")] = 0
    corrupt: Annotated[Chance, about("UDP")] = 0
    reorder: Annotated[Chance, about("UDP")] = 0
    burst_start: Annotated[Chance, about("UDP: chance that a burst of loss begins")] = 0
    burst_length: Annotated[float, about("its mean length", ge=0, le=1000)] = 1
    drop_first: Annotated[Count, about("UDP: drops this many datagrams")] = 0
    drop_every: Annotated[Count, about("UDP: drops each Nth datagram")] = 0
    reset: Annotated[Chance, about("TCP, per chunk")] = 0
    stall: Annotated[Chance, about("TCP, per chunk")] = 0
    cut_after_bytes: Annotated[Count, about("TCP, per connection; 0: at its first")] | None = None
    slice_bytes: Annotated[int, about("TCP: the largest write", ge=0, le=16_384)] = 0
    slice_gap_ms: Annotated[Delay, about("between those writes")] = 1

    def faults(self) -> Iterator[Problem]:
        if 0 < self.rate_kbps < 8:
            yield problem("node.range", field="rate_kbps", min=8, max=10**7, value=self.rate_kbps)
        if self.burst_start and self.burst_length < 1:
            yield problem(
                "node.range", field="burst_length", min=1, max=1000, value=self.burst_length
            )

    def has(self, *keys: str) -> bool:
        """Whether any of these keys differs from its default."""
        return any(getattr(self, key, _DEFAULTS[key]) != _DEFAULTS[key] for key in keys)


class Impairments(OneWay, kw_only=True):
    """Applied to each direction, but for what `up` or `down` says differently."""

    name: Annotated[str, about("a label only", max_length=200)] = ""
    up: Annotated[OneWay, about("client to target")] | None = None
    down: Annotated[OneWay, about("target to client")] | None = None
    refuse: Annotated[bool, about("TCP: the port is closed to new connections")] = False
    refuse_first: Annotated[Count, about("TCP: resets this many new connections")] = 0
    cut_after_ms: Annotated[float, about("TCP, per connection", ge=0, le=86_400_000)] | None = None
    cut_by: CutBy = "reset"

    def going(self, direction: Direction) -> OneWay:
        """The settings for one direction. Reading has filled in what `up` and `down` leave out."""
        return (self.up if direction == "up" else self.down) or self

    def warnings(self, protocol: str) -> list[Problem]:
        """Warn of settings that have no effect on a relay of this protocol."""
        if self.name.lower() in PRESETS and self == Impairments(name=self.name):
            return [problem("impair.name_only", field="profile", name=self.name.lower())]
        idle = [
            key
            for key in _ONLY["tcp" if protocol == "udp" else "udp"]
            if any(self._chosen(part, key) for part in (self, self.up, self.down) if part)
        ]
        facts: dict[str, Any] = {"protocol": protocol, "idle": idle, "others": _ONLY[protocol]}
        return [problem("impair.no_effect", field="profile", **facts)] if idle else []

    def _chosen(self, part: OneWay, key: str) -> bool:
        """Whether the user set this key. A preset has keys for both protocols, which is no
        mistake."""
        presets = (PRESETS.get(each.preset or "", {}) for each in (self, part))
        return part.has(key) and getattr(part, key) not in [each.get(key) for each in presets]


_DEFAULTS = asdict(Impairments())


def with_preset(value: Any) -> Any:
    """Fill in a preset's values under the keys given beside it. Its bare name works too."""
    if isinstance(value, str):
        is_json = value.lstrip().startswith("{")
        value = parse_json(value, "profile") if is_json else {"preset": value}
    if not isinstance(value, dict):
        return value
    given = {key: each for key, each in value.items() if each is not None}
    return PRESETS.get(str(value.get("preset")).strip().lower(), {}) | given


def _filled_in(value: Any) -> Any:
    """Fill in presets, and then the keys for both directions under those of `up` and `down`."""
    profile = with_preset(value)
    if not isinstance(profile, dict):
        return profile
    both = {key: profile[key] for key in OneWay.__struct_fields__ if key in profile}
    both.pop("preset", None)
    try:
        read(both, OneWay)
    except LabError:  # Copy nothing, so that the mistake is reported only once.
        both = {}
    for direction in DIRECTIONS:
        own = with_preset(profile.get(direction))
        if isinstance(own, dict):
            profile[direction] = both | own
    return profile


#: A profile as it is read from users: its presets and directions are already filled in.
RelayProfile = Annotated[Impairments, about(accept=_filled_in)]
