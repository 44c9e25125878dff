"""What a step can see and do, and how a kind of node registers its step."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import Struct

from signallab.commands.loads import LoadPlan
from signallab.commands.runs import CredentialsSeen, Walk
from signallab.credentials.flows import credentials_in_cookies
from signallab.documents.fields import rendered
from signallab.documents.nodes import Node
from signallab.experiments.experiment import Edge
from signallab.experiments.nodes.journeys import with_steps
from signallab.problems import Path, Problem
from signallab.results.loads import LoadResult
from signallab.results.runs import StepEvent, StepState
from signallab.runtime.clock import ms_since, now_ms
from signallab.runtime.tasks import is_set_within
from signallab.templating import Scope
from workers.engine.answers import Answer
from workers.engine.cookies import CookieJar
from workers.engine.once import in_own_fields
from workers.runtime import JobContext

T = TypeVar("T")
S = TypeVar("S", bound=Struct)
N = TypeVar("N", bound=Node)


class Abandoned(Exception):
    """The run has failed elsewhere, so this step ends without a result."""


class RunContext:
    """What a run's branches share."""

    def __init__(self, task: Walk, job: JobContext, cleanup: AsyncExitStack) -> None:
        self.task = task
        self.job = job
        #: Closes what the steps opened, however the run ends.
        self.cleanup = cleanup
        self.nodes: dict[str, Node] = {node.id: node for node in task.experiment.nodes}
        #: The edges from each node and output.
        self.outgoing: dict[tuple[str, str], list[Edge]] = {}
        for edge in task.experiment.edges:
            self.outgoing.setdefault((edge.source, edge.port), []).append(edge)
        #: The job id of each emulator and impairment node.
        self.children: dict[str, int] = {}
        self.counters: Counter[str] = Counter()
        self._told_cookies: list[bytes] = []
        self._failure: Problem | None = None
        self.failing = asyncio.Event()
        #: What to call when the run fails.
        self.on_failure: list[Callable[[], None]] = []
        #: It stays empty if the document keeps no cookies.
        self.cookies = CookieJar()
        self._shared: dict[Callable[[RunContext], Any], Any] = {}

    @property
    def failure(self) -> Problem | None:
        """Why the run has failed, once it has."""
        return self._failure

    def shared(self, make: Callable[["RunContext"], T]) -> T:
        """The run's one instance of `make(run)`, such as its sockets."""
        if make not in self._shared:
            self._shared[make] = make(self)
        instance: T = self._shared[make]
        return instance

    def scope(self, node: Node, variables: dict[str, Any] | None = None, user: int = 0) -> Scope:
        """What a node's templates can read in this run."""
        task = self.task
        return Scope(
            task.params,
            variables=variables,
            secrets=task.secrets,
            run_id=self.job.id,
            seed=task.seed,
            node_id=node.id,
            user=user,
        )

    def begin(self, scope: Scope, counter: int) -> None:
        """Start an execution of the scope's node."""
        scope.begin(counter)

    def tell_credentials(self, values: list[str]) -> None:
        """Have the supervisor mask these values, which it could not recognise in the events."""
        if values:
            self.job.emit(CredentialsSeen(values))

    def tell_cookies(self) -> None:
        """Have the supervisor mask the cookies that have been set since the last call."""
        pairs = self.cookies.pairs()
        if pairs != self._told_cookies:
            self.tell_credentials(credentials_in_cookies(set(pairs) - set(self._told_cookies)))
            self._told_cookies = pairs

    def fail(self, failure: Problem) -> None:
        """End the run as failed. Only the first failure is kept."""
        self._failure = self._failure or failure
        self.failing.set()
        for call in self.on_failure:
            call()


@dataclass
class Branch:
    """The state that one path through the graph carries from step to step."""

    variables: dict[str, Any] = field(default_factory=dict)
    response: Answer | None = None
    #: When its latest action began, by `perf_counter`. Waits see what has arrived since.
    since: float = 0
    #: The passes finished by the loop whose body it is in.
    passes: int | None = None

    def copy(self) -> "Branch":
        """A branch for a parallel path, with its own copy of the variables."""
        return Branch(dict(self.variables), self.response, self.since)


@dataclass
class Done:
    """How a step ended: a message of the catalogue, and the output taken (default: the first)."""

    key: str
    params: dict[str, Any] = field(default_factory=dict)
    port: str | None = None
    load: LoadResult | None = None
    warnings: list[Problem] = field(default_factory=list)
    #: Set if the step has failed but has results to keep. Any other failure is raised.
    error: Problem | None = None


class Step:
    """One execution of a node on a branch."""

    def __init__(
        self, run: RunContext, node: Node, branch: Branch, scope: Scope | None = None
    ) -> None:
        """A step in a part of a parallel group has that part's `scope`."""
        self.run = run
        self.node = node
        self.branch = branch
        self.scope = scope or run.scope(node, branch.variables)
        self.scope.node_id = node.id
        self.kept: dict[str, Any] = {}
        #: While the engine runs it: the node as it was rendered, and how it has gone so far.
        self.ready = node
        self.done = Done("")
        self.has_retried = False
        self.began = time.perf_counter()
        self.advance()

    async def begin(self) -> None:
        """Report that the step is running, and wait until the event has been sent."""
        self.report("running", "step.running")
        await self.run.job.flushed()

    def end(self, done: Done) -> None:
        """Report how the step has ended. If it has failed, so has the run."""
        facts: dict[str, Any] = {
            "ms": ms_since(self.began),
            "vars": self.kept or None,
            "load": done.load,
            "warnings": [warning.at(self.node.id) for warning in done.warnings],
        }
        if done.error:
            failure = done.error.at(self.node.id)
            at_fault = (each for each in with_steps([self.node]) if each.id == failure.node)
            failure = in_own_fields(failure, next(at_fault, None))
            self.report("failed", None, error=failure, **facts)
            self.run.fail(failure)
        else:
            self.report("passed", done.key, done.params, **facts)

    def advance(self) -> None:
        """Count one more execution, which gives generators new values."""
        self.run.counters[self.node.id] += 1
        self.run.begin(self.scope, self.run.counters[self.node.id])

    def render(self, part: S, at: Path = ()) -> S:
        """Fill in a part's templates from this step's scope."""
        return rendered(part, self.scope, at)

    def act(self) -> None:
        """Note that an action begins: later waits on this branch see what arrives from now."""
        self.branch.since = time.perf_counter()

    def keep(self, name: str, value: Any) -> None:
        """Set a variable for the later steps, and show it in this step's event."""
        self.branch.variables[name] = self.kept[name] = value

    def is_wired(self, port: str) -> bool:
        """Whether an edge leaves this node by that output."""
        return (self.node.id, port) in self.run.outgoing

    async def pause(self, ms: float) -> None:
        """Sleep for at least this long, unless the run fails first."""
        until = time.perf_counter() + ms / 1000
        while (left := until - time.perf_counter()) > 0:
            # uvloop's timers have steps of 1 ms.
            if await is_set_within(self.run.failing, max(left, 0.001)):
                raise Abandoned

    def report(
        self, state: StepState, key: str | None, params: dict[str, Any] | None = None, **more: Any
    ) -> None:
        """Send an event about this step. `key` names a message of the catalogue."""
        event = StepEvent(
            ts=now_ms(),
            node_id=self.node.id,
            state=state,
            message_key=key,
            message_params=params,
            **more,
        )
        self.run.tell_cookies()
        self.run.job.emit(event)


Perform = Callable[[N, Step], Awaitable[Done]]
Open = Callable[[N, RunContext], Awaitable[None]]
STEPS: dict[type[Node], Perform[Any]] = {}
OPENERS: dict[type[Node], Open[Any]] = {}
#: What a kind of node adds to the plan of its load, from the run so far. It gets the node rendered.
PLANNERS: dict[type[Node], Callable[[Any, LoadPlan, Step], None]] = {}


def performs(*kinds: type[N]) -> Callable[[Perform[N]], Perform[N]]:
    """Register a node's step. It gets the node rendered, and raises LabError to fail."""

    def register(perform: Perform[N]) -> Perform[N]:
        STEPS.update(dict.fromkeys(kinds, perform))
        return perform

    return register


def opens(*kinds: type[N]) -> Callable[[Open[N]], Open[N]]:
    """Register what a node opens before the first step. It gets the node as it was written."""

    def register(opener: Open[N]) -> Open[N]:
        OPENERS.update(dict.fromkeys(kinds, opener))
        return opener

    return register
