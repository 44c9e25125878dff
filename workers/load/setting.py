"""What the parts of one shard share."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from signallab.commands.loads import LoadPlan
from signallab.documents.varying import is_generated
from signallab.experiments.nodes import Journey
from signallab.experiments.nodes.journeys import variables_of
from signallab.runtime.tasks import Tasks
from signallab.settings.engine import EngineOptions
from signallab.templating import Scope, Use
from workers.load.recorder import Recorder
from workers.load.sleepers import Sleepers

T = TypeVar("T")

#: A journey whose hosts keep changing forgets the oldest past this many.
_MAX_SHARED = 4096


class Routine(NamedTuple):
    """What the accelerator needs to go from an answer straight on to the user's next request.

    It does so in a load of one node, for a quick answer with one of these `statuses`, if `take`
    has the next request ready.
    """

    statuses: frozenset[int]
    samples: bytearray
    timeout_s: float
    take: Callable[[Any, float], bool]
    fixed: Any
    varied: Callable[[Any], Any]
    fail: Callable[[Exception], None]


class Setting:
    """One shard's plan, recorder and shared connections. `number` counts the shards from 0."""

    def __init__(self, plan: LoadPlan, number: int, options: EngineOptions) -> None:
        self.plan = plan
        self.number = number
        self.options = options
        self.recorder = Recorder(plan)
        #: For background work, such as connecting. It is cancelled when the shard ends.
        self.tasks = Tasks()
        self.sleepers = Sleepers()
        self.routine: Routine | None = None
        #: What must be closed when the shard ends.
        self.closers: list[Callable[[], object]] = []
        self._own_names = variables_of(plan.node) if isinstance(plan.node, Journey) else set()
        self._shared: dict[Hashable, Any] = {}

    def scope(self, user: int = 0, node_id: str = "") -> Scope:
        """A new scope: a journey's user's, or with 0 the one for all else."""
        plan = self.plan
        return Scope(
            plan.params,
            variables=dict(plan.variables),
            secrets=plan.secrets,
            run_id=plan.run_id,
            seed=plan.seed,
            node_id=node_id or plan.node.id,
            user=user,
        )

    def varies(self, use: Use) -> bool:
        """Whether something that a template reads can differ from one request to the next."""
        if use.kind in ("name", "vars"):
            return use.name in self._own_names
        return use.kind == "journey" or is_generated(use)

    def shared(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """The shard's one `make(self, *arguments)`, such as the endpoint for a host."""
        key = make, *arguments
        if key not in self._shared:
            if len(self._shared) >= _MAX_SHARED:
                del self._shared[next(iter(self._shared))]
            self._shared[key] = make(self, *arguments)
        made: T = self._shared[key]
        return made
