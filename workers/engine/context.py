"""What the users of one shard, one run or one single send share."""

from collections.abc import Awaitable, Callable, Collection, Hashable
from functools import cached_property
from typing import Any, TypeVar

from signallab.commands.loads import LoadPlan
from signallab.documents.nodes import ANY_VARIABLE
from signallab.documents.varying import is_generated
from signallab.experiments.nodes import Journey
from signallab.experiments.nodes.journeys import variables_of
from signallab.runtime.tasks import Tasks
from signallab.settings import EngineOptions
from signallab.templating import Scope, Use, derive_seed
from workers.engine.answers import MAX_BODY
from workers.engine.observer import Observer
from workers.engine.sleepers import Sleepers
from workers.engine.transport import Transports

T = TypeVar("T")

#: A journey whose hosts keep changing forgets the oldest past this many.
_MAX_SHARED = 4096


class Context:
    """This base class serves steps that run once. Without `has_templates`, texts are final."""

    def __init__(
        self,
        options: EngineOptions,
        *,
        secrets: Collection[str] = (),
        keeps_cookies: bool = True,
        has_templates: bool = True,
        body_limit: int = MAX_BODY,
    ) -> None:
        self.options = options
        self.secrets = secrets
        self.keeps_cookies = keeps_cookies
        self.has_templates = has_templates
        #: How much of a body is kept, if anything reads it.
        self.body_limit = body_limit
        self.observer = Observer()
        #: The load, if this is a shard of one, and the shard's number from 0.
        self.plan: LoadPlan | None = None
        self.shard = 0
        #: Whether it sends for a load, which the fence holds to the private ranges.
        self.is_of_load = False
        #: Whether it is a load of one node, whose users are only slots and remember nothing.
        self.is_plain_load = False
        #: The journey that its users follow, if any, and what runs their Python once one has any.
        self.journey: Journey | None = None
        self.scripts: Any = None
        #: By node, where the udp and osc steps of a run await their replies.
        self.run_ports: dict[str, Any] = {}
        #: For background work, such as connecting.
        self.tasks = Tasks()
        self.sleepers = Sleepers()
        #: The strands that are at work on a part. They are timed out and dismissed as users are.
        self.strands: dict[Any, None] = {}
        #: What `close` must close.
        self.closers: list[Callable[[], object]] = []
        #: What `part` awaits: whatever servers must still be told before the connections close.
        self.goodbyes: list[Callable[[], Awaitable[None]]] = []
        self._shared: dict[Hashable, Any] = {}

    @cached_property
    def transports(self) -> Transports:
        transports = Transports()
        self.closers.append(transports.close)
        return transports

    def scope(self, user: int = 0, node_id: str = "") -> Scope:
        """A new scope, which has every value that stays the same from request to request."""
        return Scope({}, node_id=node_id, user=user)

    def varies(self, use: Use) -> bool:
        """Whether something that a template reads can differ from one request to the next."""
        return True

    def shared(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """The one `make(self, *arguments)`, such as the endpoint for a host."""
        key = make, *arguments
        if key not in self._shared:
            if len(self._shared) >= _MAX_SHARED:
                del self._shared[next(iter(self._shared))]
            self._shared[key] = make(self, *arguments)
        made: T = self._shared[key]
        return made

    async def part(self) -> None:
        """Call it once no user sends any more, also after a stop or a failure."""
        while self.goodbyes:
            await self.goodbyes.pop()()

    def close(self) -> None:
        self.tasks.cancel()
        while self.closers:
            self.closers.pop()()


class ShardContext(Context):
    """For one shard of a load."""

    plan: LoadPlan

    def __init__(
        self, plan: LoadPlan, shard: int, options: EngineOptions, observer: Observer
    ) -> None:
        super().__init__(
            options,
            secrets=plan.secrets.values(),
            keeps_cookies=plan.is_journey and plan.keeps_cookies,
            has_templates=plan.is_journey or plan.load.vary,
        )
        self.plan, self.shard, self.observer = plan, shard, observer
        self.is_of_load = True
        self.is_plain_load = not plan.is_journey
        self.journey = plan.node if isinstance(plan.node, Journey) else None
        self._own_names = (
            variables_of(self.journey) if self.journey else set(plan.node.sets("next"))
        )

    def scope(self, user: int = 0, node_id: str = "") -> Scope:
        plan = self.plan
        scope = Scope(
            plan.params,
            variables=dict(plan.variables),
            secrets=plan.secrets,
            run_id=plan.run_id,
            seed=plan.seed,
            node_id=node_id or plan.node.id,
            user=user,
        )
        if user and plan.first_counter > 1:
            # A later trial or level must not repeat ids and prompts that the target has cached.
            scope.key = derive_seed(scope.key, plan.first_counter)
            scope.begin_pass(0)
        return scope

    def varies(self, use: Use) -> bool:
        if use.kind in ("name", "vars"):
            return use.name in self._own_names or ANY_VARIABLE in self._own_names
        return use.kind == "journey" or is_generated(use)

    def share_of(self, number: int) -> int:
        """This shard's part of something that the shards take in turns."""
        return len(range(self.shard, number, self.plan.shards))
