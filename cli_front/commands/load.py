"""`signallab load` and `signallab capacity`: an experiment of one load, made from options."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

from cli_front.options import Body, Engine, Headers, Seed, parse_body, parse_headers
from cli_front.output import Output
from cli_front.runs.batch import Batch
from cli_front.runs.plan import PlannedRun
from cli_front.runs.records import Records
from signallab.commands.runs import ExperimentRun
from signallab.documents.validation import fitting_timeout
from signallab.errors import Exit, LabError
from signallab.load.quick import capacity_document, load_document
from signallab.sources import checked


@dataclass(kw_only=True)
class Traffic:
    url: Annotated[
        str,
        Argument(
            metavar="URL",
            help="http(s)://, ws(s)://, tcp://, udp://, osc://HOST:PORT/ADDRESS "
            "or mqtt://HOST:PORT/TOPIC.",
        ),
    ]
    threshold: Annotated[
        list[str] | None, Option(metavar="'p95_ms<50'", help="What must hold. Repeatable.")
    ] = None
    concurrency: Annotated[
        int | None, Option("-c", "--concurrency", metavar="N", help="Requests in flight.")
    ] = None
    processes: Annotated[
        int | None, Option(metavar="N", help="Generator processes. [default: enough]")
    ] = None
    method: Annotated[
        str | None, Option("-X", "--method", metavar="METHOD", help="[default: GET]")
    ] = None
    header: Headers = None
    body: Body = None
    vary: Annotated[bool, Option("--vary", help="Render templates for each request.")] = False
    cluster: Annotated[bool, Option("--cluster", help="Generate on the Ray cluster.")] = False
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The experiment's name in reports.")
    ] = None
    seed: Seed = None

    def arguments(self) -> dict[str, Any]:
        same = ("url", "method", "concurrency", "processes", "vary", "cluster", "name")
        return {name: getattr(self, name) for name in same} | {
            "headers": parse_headers(self.header),
            "body": parse_body(self.body),
            "thresholds": self.threshold or (),
        }


async def load(
    *,
    rate: Annotated[float | None, Option(metavar="N", help="Requests a second.")] = None,
    flat_out: Annotated[
        bool, Option("--max", help="Instead: send again as soon as each answer comes.")
    ] = False,
    seconds: Annotated[float, Option(metavar="N", help="How long.")] = 10,
    traffic: Traffic,
    records: Records,
    engine: Engine,
    out: Output,
) -> Exit:
    """Put a URL under load at a constant --rate, or with --max as hard as possible."""
    if flat_out == (rate is not None):
        raise LabError("command.one_of", names=["--rate", "--max"])
    document = load_document(seconds=seconds, rate=rate, max=flat_out, **traffic.arguments())
    return await _perform(document, traffic, records, engine, out)


async def capacity(
    *,
    max_rate: Annotated[float, Option(metavar="N", help="The highest rate to try.")],
    seconds: Annotated[
        float | None,
        Option("--seconds", "--trial-seconds", metavar="N", help="How long each trial lasts."),
    ] = None,
    traffic: Traffic,
    records: Records,
    engine: Engine,
    out: Output,
) -> Exit:
    """Find the highest constant rate at which every --threshold holds."""
    document = capacity_document(max_rate=max_rate, trial_seconds=seconds, **traffic.arguments())
    return await _perform(document, traffic, records, engine, out)


async def _perform(
    document: dict[str, Any], traffic: Traffic, records: Records, engine: Engine, out: Output
) -> Exit:
    async with engine.connected() as client:
        timeout = fitting_timeout(document)
        command = checked(ExperimentRun, document=document, seed=traffic.seed, timeout=timeout)
        return await Batch(client, [PlannedRun(command)], out).perform(records)
