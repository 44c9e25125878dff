"""The runs that a command line asks for, and what became of each."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from cli_front.flag_groups import TlsFlags
from cli_front.options import Params, Seed, parse_params
from cli_front.runs.matrix import Values, check_run_count, combinations, file_axes, flag_axes
from signallab.client import Client
from signallab.commands.runs import ExperimentRun
from signallab.commands.saved import Runnable
from signallab.credentials import MASK, masked_text
from signallab.credentials.flows import with_credentials_changed
from signallab.errors import LabError
from signallab.experiments.credential_flows import flows_of
from signallab.experiments.experiment import outline
from signallab.experiments.validation import fitting_timeout
from signallab.preparing.sources import checked, find_experiment, script_once
from signallab.problems import Exit, Problem, exit_code
from signallab.results.runs import RunResult
from signallab.scripts.files import names_a_script
from signallab.text import cut


@dataclass
class PlannedRun:
    """One run to do. Afterwards it has a `result`, a `refusal`, or neither if it never began."""

    command: ExperimentRun
    #: The file or template as it was named.
    file: str | None = None
    #: Its values as they are shown, without credentials.
    matrix: Values = field(default_factory=dict)
    result: RunResult | None = None
    refusal: list[Problem] = field(default_factory=list)

    def titled(self, name: str | None) -> str:
        """The experiment's name, or else the file's, with the run's matrix values."""
        values = ", ".join(f"{key}={cut(value, 60)}" for key, value in self.matrix.items())
        title = masked_text(str(name or self.file))
        return f"{title} [{values}]" if values else title

    def refuse(self, error: LabError) -> None:
        """Keep the reasons. Each names the file, unless it is about the file as a whole."""
        self.refusal = [
            each.at(file=self.file) if self.file not in (None, each.params.get("path")) else each
            for each in error.problems
        ]

    @property
    def status(self) -> Exit:
        """The exit code that this run alone would give."""
        if self.refusal:
            return worst(map(exit_code, self.refusal))
        if self.result and _lacked_its_cluster(self.result):
            return Exit.BLOCKED
        return Exit.PASSED if self.result and self.result.passed else Exit.FAILED


def _lacked_its_cluster(result: RunResult) -> bool:
    """A load that could not begin on its cluster has learnt nothing about the target."""
    if not result.error or not result.error.code.startswith("cluster."):
        return False
    load = result.loads.get(result.error.node or "")
    return not (load and load.sent)


def worst(statuses: Iterable[Exit]) -> Exit:
    """The exit code for several runs: invalid before blocked, and that before failed."""
    order = (Exit.INVALID, Exit.BLOCKED, Exit.FAILED, Exit.PASSED)
    return min(statuses, key=order.index, default=Exit.PASSED)


@dataclass(kw_only=True)
class RunInputs:
    """The arguments that say what `run` and `validate` work on."""

    files: Annotated[
        list[str],
        Argument(
            metavar="FILE|TEMPLATE...",
            help="Files, scripts, reports, templates or saved experiments.",
        ),
    ]
    param: Params = None
    profile: Annotated[
        str | None, Option(metavar="NAME", help="A profile of the document; '' is the defaults.")
    ] = None
    matrix: Annotated[
        list[str] | None,
        Option("-m", "--matrix", metavar="NAME=V1,V2", help="Run once for each value. Repeatable."),
    ] = None
    matrix_file: Annotated[
        str | None, Option(metavar="PATH", help="A JSON object of lists, or a list of objects.")
    ] = None
    seed: Seed = None
    timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", help="For each run; at most 86400. [default: fits its plan]"),
    ] = None
    once: Annotated[bool, Option("--once", help="Run each journey once, without its load.")] = False
    data: Annotated[str, Option(metavar="FILE", help="For a script: a table, for user.row.")] = ""
    tls: TlsFlags

    async def planned(self, client: Client, *, trace: bool = False) -> list[PlannedRun]:
        """Each file with each combination. A file that cannot be read is one refused run."""
        axes = flag_axes(self.matrix or ())
        if self.matrix_file is not None:
            axes = file_axes(self.matrix_file) + axes
        combined, params = combinations(axes), parse_params(self.param)
        check_run_count(len(self.files))
        sources = [await self._source(file, client, trace=trace) for file in self.files]
        declared: list[set[str]] = [set()]
        if len(sources) > 1:  # A process's first reading of a document is slow.
            outlines = (outline(run.command.document) for run in sources)
            declared = [
                {*params, *(combined[0] if combined else ())}
                if each.takes_any_param
                else {param.name for param in each.params}
                for each in outlines
            ]
        runs = []
        for source, own in zip(sources, declared, strict=True):
            # Skip parameters that only other files declare. One that none declares is an error.
            foreign = set().union(*declared) - own
            runs += [source] if source.refusal else _varied(source, params, combined, foreign)
        check_run_count(len(runs))
        for command in (run.command for run in runs if self.timeout is None and not run.refusal):
            with suppress(LabError):  # The run's own check reports it, with the file's name.
                asked = command.document, command.profile, command.overrides
                command.timeout = fitting_timeout(*asked)
        return runs

    async def _source(self, file: str, client: Client, *, trace: bool) -> PlannedRun:
        settings = {"seed": self.seed, "profile": self.profile, "timeout": self.timeout}
        settings |= {"once": self.once, "trace": trace}
        run = PlannedRun(checked(ExperimentRun, document={}, **settings), file)
        try:
            found = await self._find(file, client)
            run.command = replace(run.command, **found.settings({}, self.profile, self.seed))
        except LabError as error:
            run.refusal = error.problems
        return run

    async def _find(self, file: str, client: Client) -> Runnable:
        request = {name: value for name, value in self.tls.options().items() if value}
        if names_a_script(file):
            return script_once(file, request, self.data)
        if request or self.data:
            raise LabError("script.only_for_code", field="--data" if self.data else "tls")
        return await find_experiment(file, client)


def _varied(
    source: PlannedRun, params: Values, combined: list[Values], foreign: set[str]
) -> list[PlannedRun]:
    def own(values: Values) -> Values:
        return {name: value for name, value in values.items() if name not in foreign}

    matrices = list(map(own, combined))
    if matrices != combined:  # Combinations that differ only in what is foreign are one run.
        matrices = [each for at, each in enumerate(matrices) if each not in matrices[:at]]
    overrides = source.command.overrides | own(params)
    flows = flows_of(source.command.document) if any(matrices) else []
    return [
        PlannedRun(
            replace(source.command, overrides=overrides | matrix),
            source.file,
            with_credentials_changed(matrix, flows, lambda *_: MASK),
        )
        for matrix in matrices
    ]
