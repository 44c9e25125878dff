"""`signallab gate`."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cli_front.commands.load import RequestFlags
from cli_front.derived_flags import flags_of
from cli_front.options import (
    EngineFlags,
    Params,
    parse_params,
    split_pair,
)
from cli_front.output import Output
from cli_front.stopping import call_until, stop_requests
from signallab.client import Client
from signallab.comparison import gate_sentences as sentences
from signallab.errors import LabError
from signallab.exporting.destinations import write_export
from signallab.exporting.junit import gate_xml
from signallab.exporting.markdown import bullets, gate_markdown
from signallab.gate.options import GateOptions
from signallab.gate.sides import Gate, Sides, experiment_sides, script_sides, url_sides
from signallab.load.options import FixedLoad
from signallab.preparing.sources import checked, find_experiment
from signallab.problems import Exit, Problem, problem
from signallab.results.gates import GateResult
from signallab.scripts.files import names_a_script

_PROGRESS_EVERY_S = 5
_STYLES = {"inconclusive": "warning", "not_worse": "good"}

if TYPE_CHECKING:
    LoadFlags = Any
else:  # The gate sets the length of each load itself, and judges it in its own way.
    LoadFlags = flags_of(FixedLoad, but=("curl", "seconds", "sweep", "thresholds"))


@dataclass(kw_only=True)
class Contenders:
    """What to compare: an experiment under two settings, or two URLs."""

    sources: Annotated[
        list[str] | None,
        Argument(metavar="EXPERIMENT | URL URL", help="A file, a script or a name; or two URLs."),
    ] = None
    a: Annotated[
        list[str] | None, Option("--a", metavar="NAME=VALUE", help="A parameter of the baseline.")
    ] = None
    b: Annotated[
        list[str] | None, Option("--b", metavar="NAME=VALUE", help="A parameter of the candidate.")
    ] = None
    param: Params = None
    profile: Annotated[str | None, Option(metavar="NAME", help="A profile of the document.")] = None
    load: LoadFlags
    request: RequestFlags

    async def found(self, client: Client) -> Sides:
        """The baseline and the candidate, ready to run."""
        sources, a, b = self.sources or [], self.a or [], self.b or []
        request = self.request.given()
        own = {key: request.pop(key, None) for key in ("headers", "body")}
        load = {**vars(self.load), **own, "request": request}
        given = {key: value for key, value in load.items() if _is_given(value)}
        if len(sources) == 1 and (a or b):
            settings = _params(a, "--a"), _params(b, "--b"), parse_params(self.param)
            if names_a_script(sources[0]) and not self.profile:
                return script_sides(sources[0], *settings, **given)
            if not given:
                experiment = await find_experiment(sources[0], client)
                return experiment_sides(experiment, *settings, self.profile)
        urls = [*sources, *a, *b]
        if len(urls) != 2 or len(a) != len(b) or self.param or self.profile:
            raise LabError("gate.sides")
        return url_sides(urls[0], urls[1], **given)


def _is_given(value: object) -> bool:
    return value is not False and value not in (None, [], {})


def _params(given: list[str], option: str) -> dict[str, str]:
    """A bare URL is the parameter `base`."""
    pairs = (f"base={each}" if "://" in each.partition("=")[0] else each for each in given)
    return dict(split_pair(each, "=", option) for each in pairs)


async def gate(
    *,
    sides: Contenders,
    tolerance: Annotated[
        float, Option(metavar="PERCENT", help="How much worse the candidate may be.")
    ] = 5,
    max_seconds: Annotated[float, Option(metavar="S", help="Give up after this long.")] = 120,
    seconds: Annotated[
        float | None, Option(metavar="S", help="The length of each load. [default: short]")
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Judge only these. [default: rps p50_ms p95_ms error_rate]"),
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Fail also if it is inconclusive.")] = False,
    junit: Annotated[str | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[
        str | None, Option(metavar="FILE", help="Write Markdown, for a pull request.")
    ] = None,
    engine: EngineFlags,
    out: Output,
) -> Exit:
    """Run a baseline and a candidate in turns, until it is known whether the candidate is worse.

    A load's options apply to URLs and scripts. By default, 4 users send as fast as it answers.
    Exits 1 on a regression, and 0 also if the time ran out first, unless it is --strict.
    """
    options = checked(
        GateOptions,
        tolerance=tolerance,
        max_seconds=max_seconds,
        seconds=seconds,
        metrics=metric,
        strict=strict,
    )

    def write_no_verdict(problems: list[Problem]) -> None:
        if junit:
            write_export(junit, gate_xml(problems, out.words))
        if markdown:
            reasons = map(out.words.problem, problems)
            write_export(markdown, bullets(reasons).encode(errors="replace"))

    try:
        async with engine.connected() as client:
            found = await sides.found(client)
            # A bad path is refused now, and a gate that is killed leaves no earlier verdict.
            write_no_verdict([problem("cli.interrupted")])
            result = await _decide(Gate(found, options), client, out)
    except LabError as error:
        write_no_verdict(error.problems)
        raise
    words = out.words
    out.result(result, *sentences.details(result, words), "")
    out.warn(result.warnings)
    if result.name:
        out.note(words.text("gate.stored", name=result.name), "faint")
    out.line(sentences.headline(result, words), _STYLES[result.verdict] if result.passed else "bad")
    if junit:
        write_export(junit, gate_xml(result, words))
    if markdown:
        write_export(markdown, gate_markdown(result, words).encode(errors="replace"))
    if result.passed:
        return Exit.PASSED
    out.annotate(sentences.headline(result, words), title=result.verdict)
    return Exit.FAILED


async def _decide(gate: Gate, client: Client, out: Output) -> GateResult:
    for check in gate.checks():
        out.warn((await client.call(check)).warnings)
    told = time.monotonic()
    with stop_requests() as stop:
        for command in gate.runs():
            gate.take(await call_until(stop, client, command))
            if stop.is_set():
                raise LabError("run.stopped")
            if time.monotonic() - told > _PROGRESS_EVERY_S:
                told = time.monotonic()
                out.note(sentences.progress_line(gate.result(), out.words), "faint")
    return await client.call(gate.storing())
