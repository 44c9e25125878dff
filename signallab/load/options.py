"""The options of a load on one URL. Flags, tool arguments and Python keywords derive from these.

An option marked `into="load"` or `into="node"` goes there under its own name, so declaring it here
is all that it needs.
"""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from signallab.documents.field_rules import one_or_more
from signallab.documents.fields import Part, about
from signallab.documents.json_checks import JsonCheck
from signallab.documents.load_shapes import MAX_USERS, Rate, Sweep
from signallab.documents.loads import MAX_COUNT, Goal, Slots
from signallab.documents.messages import Headers, Method, Qos, Seed, Status, Timeout
from signallab.documents.options import option
from signallab.documents.tables.declared import Order
from signallab.documents.thresholds import Threshold
from signallab.errors import LabError
from signallab.experiments.experiment import ParamValues
from signallab.problems import Problem, problem
from signallab.text import cut

MAX_SECONDS = 86_400

_STAGE = re.compile(r"\s*([0-9]*\.?[0-9]+)\s*(ms|s|m|h|)\s*:\s*([0-9]*\.?[0-9]+)\s*(/s)?\s*")
_MS_PER = {"ms": 1, "s": 1000, "": 1000, "m": 60_000, "h": 3_600_000}


def _as_stage(value: Any) -> Any:
    if not isinstance(value, str) or "{" in value:
        return value
    match = _STAGE.fullmatch(value)
    if not match:
        raise LabError("load.stage_invalid", value=cut(value, 60))
    duration_ms = round(float(match[1]) * _MS_PER[match[2]])
    return {"to": float(match[3]), "duration_ms": duration_ms, "per_second": bool(match[4])}


def _in_range(seconds: Any) -> Any:
    if seconds != seconds:  # Only NaN differs from itself.
        raise LabError("node.range", min=0.1, max=MAX_SECONDS, value="NaN")
    return seconds


class QuickStage(Part):
    """A stage such as `30s:500`: move to that many users, or with `per_second` to that rate."""

    to: Annotated[float, about(ge=0)]
    duration_ms: Annotated[int, about(ge=0)]
    per_second: bool = False


_INTEGER = {"type": "integer"}
Thresholds = Annotated[
    list[Threshold],
    about(
        "like p95_ms<50. More metrics: p99_ms, error_rate (%), rps, missed, recovery_ms, "
        "latency_drift (%), memory_drift…",
        accept=one_or_more,
        max_length=16,
    ),
    option(
        "--threshold",
        metavar="'p95_ms<50'",
        help="What must hold. Repeatable.",
        into="load",
        schema={"type": "array", "items": {"type": ["string", "object"]}},
    ),
]


class LoadOptions(Part, kw_only=True):
    """What a load and a capacity search have in common."""

    strict = True

    url: Annotated[
        str,
        about(
            "http(s)://, ws(s)://, tcp://, udp://, osc://host:port/address, mqtt://host/topic, "
            "grpc://host:port/Service/Method, or a script.py"
        ),
    ] = ""
    curl: Annotated[
        str,
        option("--curl", metavar="'curl …'", help="Instead of URL: the request of a curl line."),
    ] = ""
    method: Annotated[
        Method | None,
        option("-X", "--method", metavar="METHOD", help="[default: GET]", into="node"),
    ] = None
    headers: Annotated[
        Headers,
        option(into="node", schema={"type": "object", "additionalProperties": {"type": "string"}}),
    ] = []
    body: Annotated[Any, about("or the payload"), option(schema={"type": "string"})] = None
    request: Annotated[
        dict[str, Any], about("more fields: auth, tls, version, stream, qos, tool (MCP)…")
    ] = {}
    timeout_ms: Annotated[
        Timeout | None,
        option("--timeout", metavar="MS", help="For each request.", into="node", schema=_INTEGER),
    ] = None
    reply: Annotated[
        str,
        about("tcp, ws, udp: text in the answer"),
        option("--reply", metavar="TEXT", help="For TCP, WebSocket, UDP: text in the answer."),
    ] = ""
    data: Annotated[
        str,
        about("CSV, xlsx or JSON file, for {{row.name}}"),
        option("--data", metavar="FILE", help="CSV, .xlsx, JSON or JSON lines, for {{row.NAME}}."),
    ] = ""
    params: Annotated[ParamValues, option(schema={"type": "object"})] = {}
    data_order: Annotated[Order | None, option("--data-order", help="[default: cycle]")] = None
    data_encoding: Annotated[
        str, option("--data-encoding", metavar="NAME", help="Such as windows-1252.")
    ] = ""
    data_delimiter: Annotated[
        str, option("--data-delimiter", metavar="CHARACTER", help="Or: tab.")
    ] = ""
    data_sheet: Annotated[str, option("--data-sheet", metavar="NAME", help="Of a workbook.")] = ""
    data_skip: Annotated[
        list[int], option("--data-skip", metavar="LINE", help="Leave it out. Repeatable.")
    ] = []
    data_keep: Annotated[
        list[int], option("--data-keep", metavar="LINE", help="It is data, not totals or units.")
    ] = []
    vary: Annotated[
        bool,
        about("render {{uuid}}… for each request"),
        option("--vary", help="Render templates for each request.", into="load"),
    ] = False
    expect_status: Annotated[
        list[Status],
        about("default 2xx", accept=one_or_more),
        option(
            "--expect-status",
            metavar="N",
            help="A status that is ok. Repeatable. [default: 2xx]",
            schema={"type": "array", "items": _INTEGER},
        ),
    ] = []
    expect_body: Annotated[
        str, option("--expect-body", metavar="TEXT", help="Text that an ok answer contains.")
    ] = ""
    expect_body_without: Annotated[
        str, option("--expect-body-without", metavar="TEXT", help="Text that it must not contain.")
    ] = ""
    expect_json: Annotated[
        list[JsonCheck],
        about("like $.errors absent, $.n >= 1", accept=one_or_more, max_length=16),
        option(
            "--expect-json",
            metavar="'$.errors absent'",
            help="What its JSON must hold, as in assert_json. Repeatable.",
            schema={"type": "array", "items": {"type": "string"}},
        ),
    ] = []
    thresholds: Thresholds = []
    goal: Annotated[
        Goal | None,
        about("for goodput_share (%): the most latency_ms, first_event_ms, per_token_ms"),
        option(
            "--goal",
            metavar="latency_ms=200",
            help="What counts as goodput; also first_event_ms, per_token_ms. Repeatable.",
            into="load",
            repeats=True,
            schema={"type": "object"},
        ),
    ] = None
    concurrency: Annotated[
        Slots | Literal["auto"] | None,
        about("in flight: default 32, or auto"),
        option(
            *("-c", "--concurrency"),
            metavar="N|auto",
            help="Requests in flight. [default: 32]",
            into="load",
            schema={"type": ["integer", "string"]},
        ),
    ] = None
    connections: Annotated[
        Slots | None,
        option("--connections", help="For HTTP/2 and gRPC.", into="load", schema=_INTEGER),
    ] = None
    processes: Annotated[
        Annotated[int, about(ge=1, le=1024)] | None,
        option(
            "--processes",
            help="Generator processes. [default: enough]",
            into="load",
            schema=_INTEGER,
        ),
    ] = None
    warmup_ms: Annotated[
        Annotated[int, about(ge=0)] | None,
        option(
            "--warmup", metavar="MS", help="Leave out of latencies.", into="load", schema=_INTEGER
        ),
    ] = None
    watch_pid: Annotated[
        int | None,
        about("record its CPU and memory"),
        option("--watch-pid", metavar="PID", help="Record its CPU and memory.", into="load"),
    ] = None
    scrape: Annotated[
        str,
        about("its Prometheus URL, for events"),
        option("--scrape", metavar="URL", help="Read its Prometheus metrics.", into="load"),
    ] = ""
    trace: Annotated[
        bool,
        about("send traceparent"),
        option("--traceparent", help="Send traceparent, and show trace ids.", into="load"),
    ] = False
    subscribe: Annotated[
        str,
        about("MQTT filter, for delivery_lost…"),
        option("--subscribe", metavar="FILTER", help="Measure MQTT delivery.", into="load"),
    ] = ""
    qos: Annotated[Qos | None, option("--qos", help="For MQTT.", into="node", schema=_INTEGER)] = (
        None
    )
    cluster: Annotated[
        bool, option("--cluster", help="Generate on the Ray cluster.", into="load")
    ] = False
    name: Annotated[
        str | None,
        about("for list_runs"),
        option("--name", metavar="NAME", help="The experiment's name in reports."),
    ] = None
    seed: Annotated[
        Seed | None, option("--seed", help="Make random choices repeatable.", schema=_INTEGER)
    ] = None

    def faults(self) -> Iterator[Problem]:
        if not self.url.strip() and not self.curl.strip():
            yield problem("node.required", field="url")
        elif self.url.strip() and self.curl.strip():
            yield problem("command.one_of", names=["url", "curl"])


class FixedLoad(LoadOptions, kw_only=True):
    """A load at a `rate`, with `max` or `users`, or in `stages`."""

    rate: Annotated[
        Annotated[float, about(ge=0, le=10_000_000)] | None,
        about("per second"),
        option("--rate", help="Requests a second."),
    ] = None
    max: Annotated[
        bool,
        about("as fast as it answers"),
        option("--max", help="Instead: send again as soon as each answer comes."),
    ] = False
    users: Annotated[
        Annotated[int, about(ge=1, le=MAX_USERS)] | None,
        option("--users", help="Instead: this many users, each with one request in flight."),
    ] = None
    stages: Annotated[
        list[Annotated[QuickStage, about(accept=_as_stage)]],
        about("like 30s:500 (users) or 30s:500/s (rate)", accept=one_or_more, max_length=100),
        option(
            "--stage",
            metavar="30s:500",
            help="Move to this many users, or with 500/s to this rate. Repeatable.",
            schema={"type": "array", "items": {"type": "string"}},
        ),
    ] = []
    sweep: Annotated[
        Sweep | None,
        about('{"users":[1,2,4,8]} or {"rate":[…]}: run each for `seconds`, and find the knee'),
        option(
            "--sweep",
            metavar="users=1,2,4",
            help="Run each of these levels, or of rate=100,200, and find the knee.",
            into="load",
            schema={"type": "object"},
        ),
    ] = None
    seconds: Annotated[
        Annotated[float, about(ge=0.1, le=MAX_SECONDS, accept=_in_range)] | None,
        about("default 10"),
        option("--seconds", help="How long. [default: 10]"),
    ] = None
    count: Annotated[
        Annotated[int, about(ge=1, le=MAX_COUNT)] | None,
        about("end after this many"),
        option("-n", "--count", help="End after this many requests.", into="load", schema=_INTEGER),
    ] = None

    @property
    def has_one_pace(self) -> bool:
        """Stages, a sweep or a count may stand alone. Otherwise give one of rate, max and users."""
        paces = [self.rate is not None, self.max, self.users is not None].count(True)
        if self.sweep:
            return paces == 0
        return paces == 1 or (paces == 0 and bool(self.stages or self.count))

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        if self.sweep and not self.has_one_pace:
            yield problem("command.one_of", names=["sweep", "rate", "max", "users"])
        elif not self.has_one_pace:
            yield problem("load.rate_or_max", field="rate")
        elif self.stages and (self.max or self.seconds):
            yield problem("command.one_of", names=["stages", "max" if self.max else "seconds"])
        elif self.users and any(stage.per_second for stage in self.stages):
            yield problem("command.one_of", names=["rate", "users"])


class CapacitySearch(LoadOptions, kw_only=True):
    """A search for the highest rate at which the thresholds hold."""

    max_rate: Annotated[Rate, option("--max-rate", help="The highest rate to try.")]
    trial_seconds: Annotated[
        Annotated[float, about(ge=0.1, le=600, accept=_in_range)] | None,
        about("default 3"),
        option("--seconds", "--trial-seconds", help="How long each trial lasts. [default: 3]"),
    ] = None
