"""What a suite measures with: repeated rounds, medians, ratios to peers, and targets."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from msgspec import Struct

from bench.peers import Missing
from bench.records import DEFAULT_FOLDER

ROUNDS = 5
DEFAULT_SEED = 1

Contender = Callable[[], float]


class Figure(Struct, omit_defaults=True):
    name: str
    unit: str
    value: float
    #: Every round's value, if `value` is their median.
    samples: list[float] = []
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def __str__(self) -> str:
        line = f"{self.name:<60} {_number(self.value):>10} {self.unit}"
        if self.samples:
            line += f"  ({_number(min(self.samples))} to {_number(max(self.samples))})"
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        targets = [f"{word} {_number(bound)}" for word, bound in bounds if bound is not None]
        if targets:
            line += f"  target {' and '.join(targets)}: {'met' if self.met else 'MISSED'}"
        return line


class Bench:
    """Collects one suite's figures, and prints each as it comes."""

    def __init__(
        self, *, quick: bool, only: str = "", seed: int = DEFAULT_SEED, out: Path = DEFAULT_FOLDER
    ) -> None:
        self.quick = quick
        self.only = only
        #: For a suite that draws its work at random.
        self.seed = seed
        #: The results' folder.
        self.out = out
        #: How long one round of a throughput measurement should last.
        self.seconds = 1 if quick else 3
        self.figures: list[Figure] = []
        self.notes: list[str] = []

    def wants(self, row: str) -> bool:
        """Whether `--only` leaves this row in."""
        return self.only.casefold() in row.casefold()

    def record(
        self,
        name: str,
        unit: str,
        value: float | list[float],
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> float:
        """Keep a value, or the median of several."""
        samples, middle = (value, median(value)) if isinstance(value, list) else ([], value)
        self.figures.append(Figure(name, unit, middle, samples, at_least, at_most))
        print(f"  {self.figures[-1]}", flush=True)
        return middle

    def measure(
        self,
        name: str,
        unit: str,
        contender: Contender,
        *,
        rounds: int = ROUNDS,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> float:
        """Keep the median of several rounds of one thing."""
        samples = [contender() for _ in range(rounds)]
        return self.record(name, unit, samples, at_least=at_least, at_most=at_most)

    def race(
        self,
        name: str,
        unit: str,
        contenders: Mapping[str, Contender],
        *,
        rounds: int = ROUNDS,
        at_least: Mapping[str, float] | None = None,
        at_most: Mapping[str, float] | None = None,
    ) -> dict[str, float]:
        """Run contenders in turns, so that drift falls on all alike, and give their medians.

        The first is ours. Its ratio to each other one is taken round by round, because a shared
        machine changes speed between rounds. The median ratio has the target that `at_least` or
        `at_most` has under that one's name. A peer that raises Missing drops out.
        """
        ours, *peers = contenders
        samples: dict[str, list[float]] = {who: [] for who in contenders}
        for _ in range(rounds):
            for who in list(samples):
                try:
                    samples[who].append(contenders[who]())
                except Missing as missing:
                    if who == ours:
                        raise
                    del samples[who]
                    self.note(f"Skipped {name}, {who}: {missing}")
        medians = {who: self.record(f"{name}, {who}", unit, each) for who, each in samples.items()}
        for peer in peers:
            if peer in medians:
                self.record(
                    f"{name}, {ours} / {peer}",
                    "×",
                    [a / b for a, b in zip(samples[ours], samples[peer], strict=True)],
                    at_least=(at_least or {}).get(peer),
                    at_most=(at_most or {}).get(peer),
                )
        return medians

    def note(self, text: str) -> None:
        self.notes.append(text)
        print(f"  {text}", flush=True)

    @contextmanager
    def optional(self, name: str) -> Iterator[None]:
        """Skip the rest of the block, with a note, if something that it needs is Missing."""
        try:
            yield
        except Missing as missing:
            self.note(f"Skipped {name}: {missing}")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
