"""What an impairment relay does to traffic."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from signallab.documents.fields import Part, about
from signallab.documents.files import parse_json
from signallab.errors import Problem, problem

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

_ONLY = {
    "udp": ["loss", "duplicate", "corrupt", "reorder", "burst_start"],
    "tcp": ["reset", "stall"],
}

Delay = Annotated[float, about(ge=0, le=60_000)]
Chance = Annotated[float, about(ge=0, le=1)]


class Impairments(Part):
    """Applied to both directions."""

    name: Annotated[str, about("a label only", max_length=200)] = ""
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
    reset: Annotated[Chance, about("TCP, per chunk")] = 0
    stall: Annotated[Chance, about("TCP, per chunk")] = 0

    def faults(self) -> Iterator[Problem]:
        if 0 < self.rate_kbps < 8:
            yield problem("node.range", field="rate_kbps", min=8, max=10**7, value=self.rate_kbps)
        if self.burst_start and self.burst_length < 1:
            yield problem(
                "node.range", field="burst_length", min=1, max=1000, value=self.burst_length
            )

    def warnings(self, protocol: str) -> list[Problem]:
        if self.name.lower() in PRESETS and self == Impairments(name=self.name):
            return [problem("impair.name_only", field="profile", name=self.name.lower())]
        preset = PRESETS.get(self.preset or "", {})  # Each has keys for both protocols.
        idle = [
            key
            for key in _ONLY["tcp" if protocol == "udp" else "udp"]
            if getattr(self, key) not in (0, preset.get(key))
        ]
        facts: dict[str, Any] = {"protocol": protocol, "idle": idle, "others": _ONLY[protocol]}
        return [problem("impair.no_effect", field="profile", **facts)] if idle else []


def with_preset(value: Any) -> Any:
    """Fill in a preset's values under the keys given beside it. Its bare name works too."""
    if isinstance(value, str):
        is_json = value.lstrip().startswith("{")
        value = parse_json(value, "profile") if is_json else {"preset": value}
    if not isinstance(value, dict):
        return value
    given = {key: each for key, each in value.items() if each is not None}
    return PRESETS.get(str(value.get("preset")).strip().lower(), {}) | given


#: A profile as it is read from users: its preset is already filled in.
RelayProfile = Annotated[Impairments, about(accept=with_preset)]
