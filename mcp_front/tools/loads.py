"""Loads and capacity searches from a URL, without a document."""

from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from mcp_front.tool import Answer, Arguments, Call, shown_as, tool
from mcp_front.tools.arguments import Background, Headers
from mcp_front.tools.runs import run
from signallab.commands.runs import ExperimentRun
from signallab.documents.experiment import DEFAULT_TIMEOUT, MAX_TIMEOUT
from signallab.documents.fields import about
from signallab.documents.loads import Rate, Threshold
from signallab.documents.messages import Method, Payload
from signallab.documents.validation import fitting_timeout
from signallab.errors import Problem, problem
from signallab.load import quick


def _spelt_out(value: Any) -> Any:
    return quick.parse_threshold(value) if isinstance(value, str) and "{" not in value else value


Thresholds = Annotated[list[Annotated[Threshold, about(accept=_spelt_out)]], about(max_length=16)]


class Loading(Arguments, kw_only=True):
    url: Annotated[
        str,
        about("http(s)://, ws(s)://, tcp://, udp://, osc://host:port/address, mqtt://host/topic"),
    ]
    method: Method | None = None
    headers: Headers = []
    body: Annotated[Payload, about("or the payload")] | None = None
    concurrency: Annotated[int, about("in flight, default 32", ge=1, le=16_384)] | None = None
    processes: Annotated[int, about(ge=1, le=1024), shown_as(type="integer")] | None = None
    thresholds: Thresholds = []
    vary: Annotated[bool, about("render {{counter}}, {{uuid}}… for each request")] = False
    name: Annotated[str, about("the experiment's name in list_runs")] | None = None
    background: Background = False

    def shared(self) -> dict[str, Any]:
        """The keywords that both kinds of document take."""
        names = set(Loading.__struct_fields__) - {"background"}
        return {name: msgspec.to_builtins(getattr(self, name)) for name in names}

    async def run(self, document: dict[str, Any], call: Call) -> Answer:
        plan = ExperimentRun(document, timeout=fitting_timeout(document))
        return await run(plan, call, background=self.background)


class FixedLoad(Loading, kw_only=True):
    rate: Rate | None = None
    max: Annotated[bool, about("instead of rate: as fast as it answers")] = False
    seconds: Annotated[float, about(ge=0.1, le=MAX_TIMEOUT)]

    def faults(self) -> Iterable[Problem]:
        if self.max == (self.rate is not None):
            yield problem("command.one_of", names=["rate", "max"])
        if self.seconds > DEFAULT_TIMEOUT and not self.background:
            yield problem("mcp.needs_background", field="seconds", max=DEFAULT_TIMEOUT)


class Search(Loading, kw_only=True):
    thresholds: Annotated[Thresholds, about(min_length=1)]
    max_rate: Rate
    trial_seconds: Annotated[float, about("default 3", ge=0.1, le=600)] | None = None


@tool()
async def run_load(arguments: FixedLoad, call: Call) -> Answer:
    """Send requests to a URL for `seconds`, at `rate` or with max: true, and measure throughput,
    errors and latency percentiles. It fails only if a threshold does not hold. udp:// and osc://
    measure only the sending. For replies, ramps, spikes, auth or secrets, use
    run_experiment with `load` on a node."""
    document = quick.load_document(
        seconds=arguments.seconds, rate=arguments.rate, max=arguments.max, **arguments.shared()
    )
    return await arguments.run(document, call)


@tool()
async def find_capacity(arguments: Search, call: Call) -> Answer:
    """Find the highest rate, up to max_rate, at which the thresholds hold. Unless `limited_by` is
    target, capacity_rps means "at least". It runs a dozen or more trials: consider background."""
    document = quick.capacity_document(
        max_rate=arguments.max_rate, trial_seconds=arguments.trial_seconds, **arguments.shared()
    )
    return await arguments.run(document, call)
