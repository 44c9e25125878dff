"""`signallab load` and `signallab capacity`: an experiment of one load, made from options."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cli_front.dashboard import Dashboard, watched_client
from cli_front.derived_flags import flags_of
from cli_front.options import Params, RunEngineFlags, parse_params, split_pair
from cli_front.output import Output
from cli_front.runs.batch import Batch
from cli_front.runs.plan import PlannedRun
from cli_front.runs.records import Records
from cli_front.send_flags import SendFlags, send_flags
from signallab.commands.runs import ExperimentRun
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.experiments.validation import fitting_timeout
from signallab.load.options import CapacitySearch, FixedLoad
from signallab.load.quick import experiment_for
from signallab.network.addresses import with_scheme
from signallab.preparing.sources import checked
from signallab.problems import Exit
from signallab.protocols.http.send import HttpOptions
from signallab.protocols.mqtt.send import MqttOptions

if TYPE_CHECKING:
    LoadFlags = Any
    SearchFlags = Any
    RequestFlags = SendFlags
    BrokerFlags = SendFlags
else:
    LoadFlags, SearchFlags = flags_of(FixedLoad), flags_of(CapacitySearch)
    RequestFlags = send_flags(HttpOptions, but=("method", "url", "timeout_ms", "expect_status"))
    BrokerFlags = send_flags(MqttOptions, only=("version", "client_id"))


@dataclass(kw_only=True)
class TrafficFlags:
    """What is sent, and who watches."""

    url: Annotated[
        str,
        Argument(
            metavar="URL|SCRIPT",
            show_default=False,
            help="http(s)://, ws(s)://, tcp://, udp://, osc://HOST:PORT/ADDRESS, "
            "mqtt://HOST:PORT/TOPIC, grpc://HOST:PORT/SERVICE/METHOD, or a journey in FILE.py.",
        ),
    ] = ""
    param: Params = None
    request: RequestFlags
    set_field: Annotated[
        list[str] | None,
        Option("--set", metavar="FIELD=VALUE", help="Any other field of the node. Repeatable."),
    ] = None
    proto: Annotated[
        str | None, Option(metavar="FILE", help="For gRPC: a .proto or a descriptor set.")
    ] = None
    tool: Annotated[
        str | None, Option(metavar="NAME", help="Call this tool of an MCP server, with --body.")
    ] = None
    broker: BrokerFlags
    dashboard: Dashboard = False

    def options(self, flags: Any) -> dict[str, Any]:
        """Everything that was given, as the raw fields of a load's options."""
        request = self.request.given(with_scheme(self.url))
        for each in self.set_field or ():
            name, value = split_pair(each, "=", "--set")
            request[name] = value
        named = {"proto": self.proto, "tool": self.tool}
        request |= self.broker.given() | {key: each for key, each in named.items() if each}
        own = {key: request.pop(key, None) for key in ("headers", "body")}
        return {
            "url": self.url,
            "request": request,
            "params": parse_params(self.param),
            **own,
            **vars(flags),
        }


async def load(
    *,
    flags: LoadFlags,
    traffic: TrafficFlags,
    records: Records,
    engine: RunEngineFlags,
    out: Output,
) -> Exit:
    """Put a URL under load: at a --rate, with --max as hard as possible, or from --users."""
    try:
        options, _ = read(traffic.options(flags), FixedLoad)
    except LabError as error:
        if error.code == "load.rate_or_max":
            raise LabError("command.one_of", names=["--rate", "--max", "--users"]) from None
        raise
    return await _perform(options, traffic, records, engine, out)


async def capacity(
    *,
    flags: SearchFlags,
    traffic: TrafficFlags,
    records: Records,
    engine: RunEngineFlags,
    out: Output,
) -> Exit:
    """Find the highest constant rate at which every --threshold holds."""
    return await _perform(
        read(traffic.options(flags), CapacitySearch)[0], traffic, records, engine, out
    )


async def _perform(
    options: FixedLoad | CapacitySearch,
    traffic: TrafficFlags,
    records: Records,
    engine: RunEngineFlags,
    out: Output,
) -> Exit:
    document, warnings = experiment_for(options)
    out.warn(warnings)
    async with watched_client(engine, out, traffic.dashboard) as client:
        command = checked(ExperimentRun, document=document, timeout=fitting_timeout(document))
        return await Batch(client, [PlannedRun(command)], out).perform(records)
