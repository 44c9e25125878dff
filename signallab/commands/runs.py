"""Validating, running and looking up experiments."""

from typing import Annotated, Any

from msgspec import Struct, field

from signallab.command_types import Command, Job
from signallab.commands.outputs import Out
from signallab.credentials.flows import Flow
from signallab.documents.fields import about
from signallab.documents.messages import Seed
from signallab.experiments.experiment import DEFAULT_TIMEOUT, MAX_TIMEOUT, Experiment, ParamValues
from signallab.experiments.nodes.journeys import ending_s
from signallab.network.fence import ExitPort
from signallab.problems import Problem
from signallab.results.events import Event
from signallab.results.runs import Report, RunResult, RunSummary

RunTimeout = Annotated[float, about("seconds", ge=1, le=MAX_TIMEOUT)]
ProfileName = Annotated[str, about('a profile of the document; "" means the defaults')]
Once = Annotated[bool, about("run each journey once, without its load")]
Trace = Annotated[bool, about("no load; show each request and answer in full")]


class ProfileIssue(Struct):
    """A problem that a document would have if it ran with this parameter profile."""

    profile: str
    error: Problem


class Validity(Struct):
    """The reply for a valid document: its warnings, and the problems of its other profiles."""

    experiment: str
    profile_issues: list[ProfileIssue]
    warnings: list[Problem]


class RunListing(Struct):
    """Summaries of the stored runs that match a query, newest first."""

    runs: list[RunSummary]
    #: One for each report that could not be read.
    warnings: list[Problem]


class RunEnded(Event, tag="ended"):
    """Tells subscribers that a run is over, and carries its whole result."""

    result: RunResult


class CredentialsSeen(Event):
    """From a run's worker: credentials that its next events may quote, such as a row's."""

    values: list[str]


class ExperimentValidate(Command[list[ProfileIssue]]):
    """Check a document without sending anything. Gives the problems of its other profiles."""

    read_only = True

    document: Any
    overrides: ParamValues = {}


class ExperimentCheck(Command[Validity]):
    """Check a document as a run would, with its warnings."""

    read_only = True

    document: Any
    overrides: ParamValues = {}
    profile: ProfileName | None = None
    timeout: RunTimeout | None = None
    once: Once = False


class ExperimentStart(Command[Job]):
    """Start a run that goes on by itself."""

    document: Any
    overrides: ParamValues = {}
    seed: Seed | None = None
    profile: ProfileName | None = None
    timeout: RunTimeout = DEFAULT_TIMEOUT
    once: Once = False
    trace: Trace = False
    out: Out | None = None


class ExperimentRun(Command[RunResult]):
    """Run to the end, streaming JobStarted and each StepEvent. Cancelling stops the run."""

    public = False  # It has a route of its own, which streams.

    document: Any
    overrides: ParamValues = {}
    seed: Seed | None = None
    profile: ProfileName | None = None
    timeout: RunTimeout = DEFAULT_TIMEOUT
    once: Once = False
    out: Out | None = None
    #: The gate makes hundreds of short runs, whose reports would bury all others.
    keep_report: bool = field(default=True, name="keep_report")
    trace: Trace = False


class RunGet(Command[RunResult]):
    """A run by job id or by name: its result, or its numbers so far after `wait_seconds`."""

    read_only = True

    job_id: int | None = None
    name: str | None = None
    wait_seconds: Annotated[float, about(ge=0, le=50)] = 0
    charts: Annotated[bool, about("each load's charts in place of its rows, for the page")] = False


class RunReport(Command[Report]):
    """A stored report, whole."""

    read_only = True

    name: str


class ExperimentRuns(Command[list[RunSummary]]):
    """Stored runs, newest first; with `name`, those of one experiment."""

    read_only = True

    name: str | None = None
    limit: Annotated[int, about(ge=1, le=500)] = 50


class RunsList(Command[RunListing]):
    """Stored runs, newest first, with a warning for each report that could not be read."""

    read_only = True

    experiment: str | None = None
    limit: Annotated[int, about(ge=1, le=500)] = 50
    search: Annotated[str, about("a part of the experiment's or the run's name, in any case")] = ""
    before: Annotated[str, about("a run's name: only runs older than that one")] = ""
    title: Annotated[str, about("like search, but not in a run's name that was generated")] = ""
    outcomes: Annotated[
        list[str], about("with title: also runs with these outcomes or verdicts", max_length=16)
    ] = []
    names: Annotated[list[str], about("only these runs", max_length=500)] = []


class RunsDelete(Command[list[str]]):
    """Delete stored runs for good, all or none. The reply has their names. No MCP tool does it."""

    names: Annotated[list[str], about(min_length=1, max_length=10_000)]


class SecretStatus(Command[dict[str, bool]]):
    """Which of these secrets are set."""

    read_only = True

    names: Annotated[list[str], about(max_length=1024)]


class Walk(Command[None]):
    """A run worker's task. It fails with the run's failure."""

    public = False

    experiment: Experiment
    params: dict[str, str]
    secrets: dict[str, str]
    seed: int
    timeout: float
    flows: list[Flow] = []
    exits: list[ExitPort] = []
    trace: bool = False

    @property
    def teardown_s(self) -> float:
        return max(map(ending_s, self.experiment.nodes), default=0)
