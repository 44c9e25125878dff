"""The live bars of the loads under way, below the lines of the steps."""

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from signallab.comparison.sentences import number
from signallab.results.loads import LoadResult
from signallab.text import cut, printable
from signallab.wording import Wording


class LoadBars:
    def __init__(self, words: Wording) -> None:
        self._words = words
        self._console = Console(stderr=True)
        self._live: Live | None = None
        #: By node: the time and count of its last update, and its row.
        self._loads: dict[str, tuple[int, int, tuple[Text, ProgressBar, Text]]] = {}

    def update(self, node_id: str, ts: int, load: LoadResult) -> None:
        before_ms, before_sent, _ = self._loads.get(node_id, (ts, 0, None))
        is_later = ts > before_ms and load.sent >= before_sent
        rate = (load.sent - before_sent) * 1000 / (ts - before_ms) if is_later else load.rps
        figures = {"rate": round(rate), "p95": load.p95_ms, "errors": load.error_rate}
        numbers = self._words.text(
            "cli.bar", {name: number(each, self._words.language) for name, each in figures.items()}
        )
        done = share_done(load)
        bar = ProgressBar(total=None if done is None else 1, completed=done or 0, width=24)
        encoding = self._console.encoding
        row = (
            Text(printable(cut(node_id, 20)).encode(encoding, "replace").decode(encoding)),
            bar,
            Text(numbers.encode(encoding, "replace").decode(encoding), "red" * bool(load.failed)),
        )
        self._loads[node_id] = (ts, load.sent, row)
        self.show()

    def show(self) -> None:
        if not self._loads:
            return
        grid = Table.grid(*(Column(no_wrap=True) for _ in range(3)), padding=(0, 2))
        for *_, row in self._loads.values():
            grid.add_row(*row)
        if self._live is None:
            self._live = Live(
                console=self._console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
            self._console.show_cursor()  # A second Ctrl+C leaves no chance to bring it back.
        self._live.update(grid, refresh=True)

    def hide(self, ended: str = "") -> None:
        """Clear the bars so that a line can be printed, and forget that of an `ended` step."""
        self._loads.pop(ended, None)
        if self._live:
            self._live.stop()
            self._live = None


def share_done(load: LoadResult) -> float | None:
    """From 0 to 1, or None for a capacity search, whose end is not known."""
    profile = load.profile or {}
    if profile.get("shape") == "capacity":
        return None
    if duration_ms := float(profile.get("duration_ms", 0)):
        return min(1, load.duration_ms / duration_ms)
    return min(1, (load.sent + load.missed) / load.planned) if load.planned else None
