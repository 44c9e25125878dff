"""A run as it goes: a line for each step, and on a terminal a live bar for each load."""

import sys
from typing import TYPE_CHECKING, Self

from cli_front.output import Output, is_terminal
from cli_front.runs.plan import PlannedRun
from cli_front.runs.results import show_traced
from signallab.commands.jobs import JobStarted
from signallab.results.events import Event
from signallab.results.loads import LoadResult
from signallab.results.runs import StepEvent
from signallab.results.traces import TracedRequest
from signallab.wording.columns import padded, width

if TYPE_CHECKING:
    from cli_front.runs.bars import LoadBars

_STYLES = {
    "failed": "bad",
    "retry": "warning",
    "repeating": "faint",
    "load": "faint",
    "stopped": "warning",
}


class Progress:
    """Prints one run's events, and clears its bars when the `with` block ends."""

    def __init__(self, out: Output, run: PlannedRun) -> None:
        self._out = out
        self._run = run
        self._started_ms = 0
        #: Each load as its step ended. Unlike the result's, these may show credentials.
        self.loads: dict[str, LoadResult] = {}
        self.has_shown_trace = False
        self._bars: LoadBars | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.hide()

    def take(self, event: Event) -> None:
        """Print the run's start or a step, and ignore any other event."""
        out, run = self._out, self._run
        if isinstance(event, JobStarted):
            self._started_ms = event.started_ms or 0
            out.event("started", event, file=run.file, matrix=run.matrix)
            title = run.titled(event.experiment)
            out.note(out.words.text("cli.started", name=title, seed=event.seed), "heading")
        elif isinstance(event, TracedRequest):  # It comes this way only with --show-credentials.
            self.has_shown_trace = True
            out.event("traced_request", event)
            show_traced(out, event)
        elif isinstance(event, StepEvent):
            if event.load and event.state != "load":
                self.loads[event.node_id] = event.load
            if out.json:
                out.event("step", event, text=event.text(out.words))
            else:
                self._show(event)

    def _show(self, step: StepEvent) -> None:
        self._started_ms = self._started_ms or step.ts
        if step.state == "load" and step.load and is_terminal(sys.stderr):
            from cli_front.runs.bars import LoadBars  # It brings rich, which is slow to import.

            self._bars = self._bars or LoadBars()
            self._bars.update(step.node_id, step.load, step.text(self._out.words))
        elif step.state != "running":
            words = self._out.words
            seconds = (step.ts - self._started_ms) / 1000
            states = {each: words.text(f"state.{each}") for each in ("passed", *_STYLES)}
            state = padded(states[step.state], max(map(width, states.values())))
            line = f"{seconds:8.3f} s  {padded(step.node_id, 12)}  {state}  {step.text(words)}"
            if self._bars:
                self._bars.hide(step.node_id)
            self._out.note(line.rstrip(), _STYLES.get(step.state))
            if self._bars:
                self._bars.show()
