"""The live bars of the loads under way, below the lines of the steps."""

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from signallab.results.loads import LoadResult
from signallab.text import cut, printable


class LoadBars:
    """One bar for each load under way, drawn on stderr."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._live: Live | None = None
        #: Each load's row by its node.
        self._loads: dict[str, tuple[Text, ProgressBar, Text]] = {}

    def update(self, node_id: str, load: LoadResult, numbers: str) -> None:
        """Redraw a load's bar. `numbers` is the text about its last second."""
        recent = load.recent
        is_bad = bool(recent and (recent.failed or recent.missed or not recent.rps))
        done = share_done(load)
        bar = ProgressBar(total=None if done is None else 1, completed=done or 0, width=24)
        encoding = self._console.encoding
        row = (
            Text(printable(cut(node_id, 20)).encode(encoding, "replace").decode(encoding)),
            bar,
            Text(numbers.encode(encoding, "replace").decode(encoding), "red" * is_bad),
        )
        self._loads[node_id] = row
        self.show()

    def show(self) -> None:
        """Draw the bars, if any load is under way."""
        if not self._loads:
            return
        grid = Table.grid(*(Column(no_wrap=True) for _ in range(3)), padding=(0, 2))
        for row in self._loads.values():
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
    stages = profile.get("stages") or [profile]
    duration_ms = sum(float(stage.get("duration_ms") or 0) for stage in stages)
    by_time = load.duration_ms / duration_ms if duration_ms else None
    if profile.get("shape") in ("max", "users") or load.journeys or not load.planned:
        return by_time and min(1, by_time)
    return min(1, by_time or (load.sent + load.missed) / load.planned)
