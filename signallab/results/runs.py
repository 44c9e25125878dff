"""A run as it is streamed, returned, stored and listed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from signallab.credentials import masked_text
from signallab.documents.files import read_bytes
from signallab.errors import LabError
from signallab.problems import Problem
from signallab.results.events import Event
from signallab.results.gates import GateResult, GateVerdict
from signallab.results.load_events import LoadEvent
from signallab.results.loads import LoadResult
from signallab.results.services import EmulatorRecord, RelayRecord
from signallab.results.traces import TracedRequest
from signallab.wording import Wording

REPORT_VERSION = 5

StepState = Literal["running", "passed", "failed", "retry", "repeating", "load", "stopped"]
Outcome = Literal["passed", "failed", "stopped", "running", "interrupted"]

MAX_REPORT_BYTES = 256 * 2**20


class StepEvent(Event, tag="step", omit_defaults=True, kw_only=True):
    """`detail` is the English of `message_key`, or of `error`. `ms` is on a step's last event."""

    job_id: int = 0
    ts: int = 0
    node_id: str
    state: StepState
    detail: str | None = None
    message_key: str | None = None
    message_params: dict[str, Any] | None = None
    vars: dict[str, Any] | None = None
    error: Problem | None = None
    load: LoadResult | None = None
    ms: float | None = None
    warnings: list[Problem] = []

    def text(self, words: Wording) -> str:
        """The event in words: its message, its error, or both for a retry."""
        parts = []
        if self.message_key and words.knows(self.message_key):
            parts.append(words.text(self.message_key, self.message_params))
        if self.error:
            parts.append(words.problem(replace(self.error, node=None)))
        return ": ".join(parts) or self.detail or self.message_key or ""


class RunRecord(Struct, kw_only=True):
    """What a run's result and its stored report share: the outcome, steps and services."""

    job_id: int = 0
    experiment: str
    outcome: Outcome
    seed: int | None = None
    profile: str | None = None
    params: dict[str, str] = {}
    started_ms: int
    ended_ms: int
    error: Problem | None = None
    #: The document's warnings, then those of its steps.
    warnings: list[Problem] = []
    #: Each node's type by its id, in the document's order.
    nodes: dict[str, str] = {}
    steps: list[StepEvent] = []
    #: Events left out of the middle of a run that had more than a report holds.
    steps_omitted: int = 0
    emulators: list[EmulatorRecord] = []
    impairments: list[RelayRecord] = []
    #: Only in a run with `trace`, once it has ended.
    trace: list[TracedRequest] | UnsetType = UNSET
    #: Only in a stored gate, which has this in place of steps.
    gate: GateResult | UnsetType = UNSET

    @property
    def loads(self) -> dict[str, LoadResult]:
        """Each load's latest numbers by its node's id."""
        return {step.node_id: step.load for step in self.steps if step.load}

    @property
    def events(self) -> list[LoadEvent]:
        """What happened during its loads, one load after the other."""
        return [event for load in self.loads.values() for event in load.all_events]

    @property
    def failed_percent(self) -> float | None:
        """Of a run that passed: the highest share that failed in one of its loads, if notable."""
        shares = (load.notable_failures for load in self.loads.values())
        return max(filter(None, shares), default=None) if self.outcome == "passed" else None


class Report(RunRecord, kw_only=True):
    """A run as it is stored on disk, with the document and the overrides that it ran with."""

    version: int
    document_version: int | None = None
    overrides: dict[str, str] = {}
    #: What ran, with secrets and files by their names. Older reports lack it.
    document: Any = None
    #: False in older reports, which are masked when they are read.
    credentials_masked: bool = False


class RunResult(RunRecord, kw_only=True):
    """A run as it is returned to its caller, with where its report was saved or why it was not."""

    overridden: bool = False
    #: The report's file name, by which the run is listed and compared.
    name: str | None = None
    report_path: str | None = None
    report_error: Problem | None = None

    @property
    def passed(self) -> bool:
        """Whether the run came to its end without a failure."""
        return self.outcome == "passed"


class LoadSummary(Struct):
    """A load's headline numbers in a list of runs, and whether all its thresholds held."""

    node: str
    sent: int
    rps: float
    p95_ms: float | None
    error_rate: float
    held: bool
    #: Only if some requests failed: the `p95_ms` of the others.
    ok_p95_ms: float | UnsetType | None = UNSET


class RunSummary(Struct):
    """One entry in a list of runs: the outcome and the loads' headlines, without the steps."""

    name: str
    experiment: str
    started_ms: int
    ended_ms: int
    outcome: Outcome
    seed: int | None
    profile: str | None
    loads: list[LoadSummary]
    #: The verdict, if this is a gate.
    gate: GateVerdict | UnsetType = UNSET
    #: Set if it passed although over 1 % of a load's requests or passes failed.
    failed_percent: float | UnsetType = UNSET

    @classmethod
    def of(cls, name: str, run: RunRecord) -> "RunSummary":
        """What a list of runs shows of the run that is stored under `name`."""
        loads = [
            LoadSummary(
                node,
                load.sent,
                load.rps,
                load.p95_ms,
                load.error_rate,
                all(each.held for each in load.thresholds),
                _ok_p95_ms(load),
            )
            for node, load in run.loads.items()
        ]
        return cls(
            name,
            masked_text(run.experiment),  # An older report may be named after a URL with a key.
            run.started_ms,
            run.ended_ms,
            run.outcome,
            run.seed,
            run.profile,
            loads,
            run.gate.verdict if run.gate else UNSET,
            run.failed_percent or UNSET,
        )


def _ok_p95_ms(load: LoadResult) -> float | UnsetType | None:
    if load.failed and load.successful:
        return load.successful.p95_ms
    return None if load.failed and not load.ok else UNSET  # Older reports lack `successful`.


#: Each run with its name.
NamedReports = Sequence[tuple[str, Report]]


def read_report(path: str | Path) -> Report:
    """Read a stored report, or raise a LabError if it is damaged or from a newer version."""
    data = read_bytes(path, MAX_REPORT_BYTES)
    try:
        report = msgspec.json.decode(data, type=Report)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise LabError("runs.unreadable", path=str(path), detail=str(error)) from None
    if report.version > REPORT_VERSION:
        raise LabError("runs.version_unsupported", path=str(path), version=report.version)
    return report
