"""Loads, and what their shards report."""

from typing import Any

from msgspec import Struct

from signallab.commands.base import Command, Event
from signallab.documents.loads import Load
from signallab.documents.nodes import Http, Mqtt, Osc, Tcp, Udp, WsConnect, WsSend
from signallab.errors import Problem
from signallab.results.loads import LoadResult

Loadable = Http | Udp | Osc | Tcp | WsSend | Mqtt


class Variation(Struct):
    """A node as it was written, and what its templates see."""

    node: Loadable
    params: dict[str, str]
    variables: dict[str, Any]
    run_id: int


class LoadPlan(Struct, kw_only=True):
    """All that a shard needs. `node` is rendered; with `vary`, `variation` renders it again."""

    node: Loadable
    load: Load
    seed: int
    #: Where it goes, as results show it.
    target: str
    variation: Variation | None = None
    secrets: dict[str, str] = {}
    #: The run's cookies and the node's auth, for HTTP.
    headers: list[tuple[str, str]] = []
    #: The rendered `ws_connect` of a `ws_send`.
    connection: WsConnect | None = None
    shards: int = 1
    #: The `counter` of its first request. It goes on from one trial of a search to the next.
    first_counter: int = 1
    #: The time between a shard's snapshots.
    report_s: float = 1

    @property
    def has_slots(self) -> bool:
        """Datagrams that await no reply are only paced."""
        return not isinstance(self.node, Udp | Osc) or self.node.reply is not None


class PackedHistogram(Struct, array_like=True):
    pairs: bytes
    sum_ms: float
    min_ms: float
    max_ms: float


class Row(Struct, array_like=True):
    """What became of requests that were due in one second, since the last snapshot."""

    second: int
    sent: int
    failed: int
    missed: int
    latency: PackedHistogram


class Snapshot(Event, kw_only=True):
    """One shard's numbers. All but `rows` count from its start."""

    shard: int
    elapsed_s: float
    last_send_s: float
    cpu_s: float
    #: Named counts: see `signallab.load.tally.Tally`.
    counts: dict[str, int]
    statuses: dict[str, int]
    latency: PackedHistogram
    corrected: PackedHistogram
    lag: PackedHistogram
    rows: list[Row]
    warnings: list[Problem]
    #: The address of its node, on a cluster.
    host: str | None = None


class LoadProgress(Event):
    """The totals so far, without the long lists."""

    load: LoadResult


class LoadEnd(Struct):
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

    plan: LoadPlan
    numbers: list[int]


class ShardsStart(Command[None]):
    """To a load worker that is ready: the first request is due at this Unix time."""

    public = False

    at: float
