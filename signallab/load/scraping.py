"""A target's own metrics: reading Prometheus's text format, and keeping the series. No I/O."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signallab.commands.scraping import Scrape
from signallab.documents.loads import MAX_SCRAPED_SERIES
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.text import cut
from signallab.wording import wording

Floats = NDArray[np.float64]

#: The values that are kept, of all series together. Past this, rows are merged in pairs.
MAX_VALUES = 4_000_000
#: The standard name for a process's memory.
MEMORY = "process_resident_memory_bytes"
_MAX_NAME = 200

# prometheus_client's parser is several times slower (bench/suites/parsers.py), and would take that
# time from the cores that the load needs.
_samples = re.compile(
    r'^[ \t]*([A-Za-z_:][\w:]*)[ \t]*(\{(?:[^"}\n]|"(?:[^"\\\n]|\\.)*+")*+\})?'
    r"[ \t]+([-+]?(?:[0-9.]+(?:[eE][-+]?[0-9]+)?|(?i:inf|nan)))(?=\s|$)",
    re.MULTILINE | re.ASCII,
).findall
_types = re.compile(r"^#[ \t]+TYPE[ \t]+(\S+)[ \t]+(\w+)", re.MULTILINE).findall


class ScrapeReader:
    """Turns an endpoint's answers into values that can be compared from second to second.

    A gauge stays as it is. A counter becomes `rate(name)`, per second. A histogram or a summary
    becomes the rate of its count, and `mean(name)` of what it observed since the last answer.
    """

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._totals: dict[tuple[str, str], float] | None = None
        self._read_s = 0.0

    def read(self, text: str, at_s: float) -> Scrape:
        """Read one answer. The first gives no values, since rates need an earlier total."""
        totals = {(name, labels): _number(value) for name, labels, value in _samples(text)}
        if not totals:
            raise LabError("scrape.no_metrics", detail=cut(" ".join(text[:200].split()), 60))
        scrape = Scrape(from_s=self._read_s, to_s=at_s)
        if self._totals is not None:
            found = dict(_values(totals, self._totals, dict(_types(text)), at_s - self._read_s))
            new = [name for name in found if name not in self._places]
            room = MAX_SCRAPED_SERIES - len(self._places)
            self._places |= {name: len(self._places) + n for n, name in enumerate(new[:room])}
            scrape.names = [cut(name, _MAX_NAME) for name in new[:room]]
            scrape.is_cut = len(new) > room
            values = np.array([found.get(name, math.nan) for name in self._places])
            # Leave room for adding up rows in 32 bits.
            is_usable = np.abs(values) < np.finfo(np.float32).max / 2**20
            scrape.values = np.where(is_usable, values, np.nan).astype(np.float32).tobytes()
        self._totals, self._read_s = totals, at_s
        return scrape


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _values(
    now: dict[tuple[str, str], float],
    before: dict[tuple[str, str], float],
    types: dict[str, str],
    seconds: float,
) -> Iterator[tuple[str, float]]:
    def added(name: str, labels: str) -> float:
        """A counter's rise. One that is new, or fell because its process restarted, began at 0."""
        total, earlier = now[name, labels], before.get((name, labels), 0)
        return total - earlier if total >= earlier else total

    for (name, labels), value in now.items():
        family, _, part = name.rpartition("_")
        if part == "created" or (part == "bucket" and "le=" in labels):
            continue
        is_pair = part in ("sum", "count") and all(
            (f"{family}_{each}", labels) in now for each in ("sum", "count")
        )
        if types.get(name) == "gauge":
            yield name + labels, value
        elif is_pair and part == "sum":
            count = added(f"{family}_count", labels)
            yield f"mean({family}{labels})", added(name, labels) / count if count else math.nan
        elif is_pair or part == "total" or types.get(name) == "counter":
            yield f"rate({name}{labels})", added(name, labels) / seconds
        else:
            yield name + labels, value


class TargetMetrics:
    """Collects the scraper's readings in rows of time."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.names: list[str] = []
        self.seconds_per_row = 1
        self.scrapes = self.failed = 0
        self._error: Problem | None = None
        self._is_cut = False
        #: For each row, the sum of each series' readings, and how many readings those were.
        self._sums = np.zeros((0, 0), np.float32)
        self._counts = np.zeros(0)

    def add(self, scrape: Scrape) -> None:
        self.scrapes += 1
        self._is_cut |= scrape.is_cut
        if scrape.error:
            self.failed += 1
            self._error = self._error or scrape.error
        if scrape.names:
            self.names += scrape.names
            # A counter is often listed only once it has counted, so its earlier rate was 0.
            unseen = [0 if name.startswith("rate(") else np.nan for name in scrape.names]
            columns = np.outer(self._counts, unseen).astype(np.float32)
            self._sums = np.hstack((self._sums, np.where(self._counts[:, None], columns, 0)))
        if scrape.values:
            values = np.frombuffer(scrape.values, np.float32)
            for second in range(round(scrape.from_s), round(scrape.to_s)):
                row = self._row_for(second)
                self._sums[row] += values
                self._counts[row] += 1

    def table(self) -> NDArray[np.float32]:
        """A row for each time and a column for each series, with NaN where nothing was read."""
        counts = np.where(self._counts > 0, self._counts, np.nan).astype(np.float32)
        return self._sums / counts[:, None]

    def memory_mb(self) -> Floats | None:
        """For each second, the memory of the processes that the endpoint speaks for."""
        columns = [n for n, name in enumerate(self.names) if name.partition("{")[0] == MEMORY]
        if not columns:
            return None
        total = self.table()[:, columns].sum(axis=1, dtype=np.float64)
        return np.repeat(total / 2**20, self.seconds_per_row)

    def warnings(self) -> Iterator[Problem]:
        field = ("load", "scrape")
        if self._error:
            cause = wording().problem(self._error)
            facts: dict[str, Any] = {"failed": self.failed, "scrapes": self.scrapes}
            yield problem("scrape.failed", field=field, detail=cause, url=self.url, **facts)
        if self._is_cut:
            yield problem("scrape.too_many_series", field=field, max=MAX_SCRAPED_SERIES)

    def _row_for(self, second: int) -> int:
        while second // self.seconds_per_row * len(self.names) > MAX_VALUES:
            self._grow(len(self._counts) % 2)
            self._sums = self._sums[::2] + self._sums[1::2]
            self._counts = self._counts[::2] + self._counts[1::2]
            self.seconds_per_row *= 2
        row = second // self.seconds_per_row
        if row >= len(self._counts):
            self._grow(row + row // 4 + 16 - len(self._counts))
        return row

    def _grow(self, rows: int) -> None:
        self._sums = np.pad(self._sums, ((0, rows), (0, 0)))
        self._counts = np.pad(self._counts, (0, rows))
