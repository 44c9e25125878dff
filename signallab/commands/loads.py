"""Loads: what a run asks of the supervisor, and the supervisor of the shards."""

from typing import Any, ClassVar

from msgspec import Struct

from signallab.command_types import Command
from signallab.commands.snapshots import Published, Snapshot
from signallab.credentials.flows import Flow
from signallab.documents.load_shapes import Replay
from signallab.documents.loads import Load
from signallab.experiments.load_checks import asks_for_tokens
from signallab.experiments.nodes import AnyNode, Journey
from signallab.experiments.nodes.journeys import ending_s, with_steps
from signallab.network.fence import ExitPort
from signallab.problems import Problem
from signallab.protocols.osc.nodes import Osc
from signallab.protocols.udp.nodes import Udp
from signallab.protocols.ws.nodes import WsConnect
from signallab.results.events import Event
from signallab.results.loads import Delivery, LoadResult


class LoadPlan(Struct, kw_only=True):
    """All that a shard needs."""

    #: A journey as it was written. Any other node is rendered, unless the load has `vary`.
    node: AnyNode
    load: Load
    seed: int
    #: Where it goes, as results show it.
    target: str
    #: What templates see.
    params: dict[str, str] = {}
    variables: dict[str, Any] = {}
    secrets: dict[str, str] = {}
    run_id: int = 0
    #: Which variables and columns are credentials.
    flows: list[Flow] = []
    #: The engine's own ports that lead outside the private ranges.
    exits: list[ExitPort] = []
    #: The run's cookies for a plain HTTP or WebSocket load.
    cookie: str | None = None
    #: Whether a journey's users keep cookies.
    keeps_cookies: bool = True
    #: The rendered `ws_connect` of a plain `ws_send` load.
    connection: WsConnect | None = None
    shards: int = 1
    #: The `counter` of its first request. It goes on from one trial of a search to the next.
    first_counter: int = 1
    #: The time between a shard's snapshots.
    report_s: float = 1
    #: With subscribers: the prefix by which they recognise this load's MQTT messages.
    token: str = ""
    #: For a run with `out`: whether snapshots have each request, and latencies by status.
    lists_requests: bool = False
    times_statuses: bool = False

    @property
    def teardown_steps(self) -> set[str]:
        """The ids of the steps of a journey's teardown."""
        return {step.id for step in with_steps(getattr(self.node, "teardown", ()))}

    @property
    def is_journey(self) -> bool:
        return isinstance(self.node, Journey)

    @property
    def is_replay(self) -> bool:
        return isinstance(self.load.profile, Replay)

    @property
    def names_steps(self) -> bool:
        """Whether its failures and events say which step, or which route, they were of."""
        return self.is_journey or self.is_replay

    @property
    def has_steps(self) -> bool:
        """Whether its result has numbers by step."""
        return self.names_steps or asks_for_tokens(self.node)

    @property
    def has_slots(self) -> bool:
        """Whether requests occupy slots. Datagrams that await no reply are only paced."""
        return not isinstance(self.node, Udp | Osc) or self.node.reply is not None


class LoadProgress(Event):
    """The totals so far, without the long lists."""

    load: LoadResult


class LoadEnd(Struct):
    """What a run gets back from a load: its numbers, its warnings, and why it failed if it did."""

    load: LoadResult
    warnings: list[Problem] = []
    error: Problem | None = None


class LoadRun(Command[LoadEnd]):
    """From a run's worker: run this load as my child jobs."""

    public = False

    plan: LoadPlan


class ShardsRun(Command[None]):
    """A load worker's task: prepare these shards, say Ready, and send their snapshots.

    A cluster's driver has all shards. It decides their number, and says it in Ready.
    """

    public = False
    event: ClassVar[type[Event]] = Snapshot

    plan: LoadPlan
    numbers: list[int]

    @property
    def teardown_s(self) -> float:
        return ending_s(self.plan.node)


class ShardsStart(Command[None]):
    """To a load worker that is ready: the first request is due at this Unix time."""

    public = False

    at: float


class SubscribersRun(Command[None]):
    """The task of a load's subscribers: subscribe as `plan.load.subscribe` says, and count."""

    public = False

    plan: LoadPlan


class SubscribersSettle(Command[Delivery]):
    """To the subscribers, once the shards have ended: await the last messages, and compare."""

    public = False

    published: list[Published]
