"""The Python API: a blocking layer over the client, for scripts and test suites."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal, Self, TypeVar

from signallab.client import Client
from signallab.client.blocking import BlockingClient
from signallab.client.embedded import EmbeddedClient
from signallab.client.remote import RemoteClient
from signallab.client.tokens import read_token
from signallab.commands.base import Command, Event, Job
from signallab.commands.comparisons import ExperimentCompare
from signallab.commands.emulators import EmulatorDown, EmulatorExchanges
from signallab.commands.jobs import JobLogs, JobsList, JobStop
from signallab.commands.relays import NetsimRead, NetsimSetProfile, NetsimStart
from signallab.commands.runs import ExperimentCheck, ExperimentRun, RunReport, RunsList
from signallab.comparison.results import Comparison
from signallab.documents.validation import fitting_timeout
from signallab.errors import LabError, Problem
from signallab.libraries import emulator_library
from signallab.options import engine_options
from signallab.results.runs import Report, RunResult, RunSummary, StepEvent
from signallab.results.services import Exchanges, RelayRecord
from signallab.sources import checked, emulator_start, emulator_url, experiment_document

R = TypeVar("R")
Document = Mapping[str, Any]
Thresholds = str | Sequence[str | Document]
OnStep = Callable[[StepEvent], None]
#: An `on_step` that is this far behind misses steps. The result still has them.
MAX_WAITING_STEPS = 10_000


class Lab:
    """An engine of its own, which ends with `close`; or with `server`, a lab host's.

    Whatever is refused raises LabError. A run that fails is a result, with `passed` false.
    """

    def __init__(
        self,
        *,
        server: str | None = None,
        token: str | None = None,
        data_dir: str | Path | None = None,
        secrets: Literal["files", "system"] | None = None,
        secrets_dir: str | Path | None = None,
        allow_targets: Sequence[str] = (),
        ray: str | None = None,
    ) -> None:
        local: dict[str, Any] = {
            "data_dir": data_dir,
            "secrets": secrets,
            "secrets_dir": secrets_dir,
            "allow_targets": _listed(allow_targets),
            "ray": ray,
        }
        client: Client
        if not server:
            client = EmbeddedClient(engine_options(**local))
        elif given := [name for name, value in local.items() if value]:
            raise LabError("option.not_with_server", option=given[0])
        else:
            client = RemoteClient(server, token or read_token(None))
        self._data_dir = data_dir
        self._client = BlockingClient(client)

    def close(self) -> None:
        """Stop the engine with its jobs. A lab host's jobs go on."""
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self,
        experiment: Document | str | Path,
        *,
        params: Document | None = None,
        profile: str | None = None,
        seed: int | None = None,
        timeout: float | None = None,
        on_step: OnStep | None = None,
    ) -> RunResult:
        """Run a document, a file or a template. By default the time-out fits what it plans."""
        document = experiment_document(experiment)
        command = checked(
            ExperimentRun,
            document=document,
            overrides=params,
            profile=profile,
            seed=seed,
            timeout=fitting_timeout(document) if timeout is None else timeout,
        )
        steps: SimpleQueue[StepEvent | None] = SimpleQueue()

        def keep(event: Event) -> None:
            if isinstance(event, StepEvent) and steps.qsize() < MAX_WAITING_STEPS:
                steps.put(event)

        reply = self._client.submit(command, keep)
        reply.add_done_callback(lambda _: steps.put(None))
        try:
            # In the client's thread, a callback that used the lab would wait for itself.
            while step := steps.get():
                if on_step:
                    on_step(step)
            result: RunResult = reply.result()
            return result
        finally:
            reply.cancel()  # After Ctrl+C or the callback's exception, this ends the run.

    def validate(
        self,
        experiment: Document | str | Path,
        *,
        params: Document | None = None,
        profile: str | None = None,
    ) -> list[Problem]:
        """Return the warnings, or raise a LabError with every problem. Nothing is sent."""
        document = experiment_document(experiment)
        check = self._ask(ExperimentCheck, document=document, overrides=params, profile=profile)
        return check.warnings

    def load(
        self,
        url: str,
        *,
        seconds: float,
        rate: float | None = None,
        max: bool = False,
        method: str | None = None,
        headers: Mapping[str, str] | None = None,
        body: str | None = None,
        concurrency: int | None = None,
        processes: int | None = None,
        thresholds: Thresholds = (),
        vary: bool = False,
        name: str | None = None,
        cluster: bool = False,
        on_step: OnStep | None = None,
    ) -> RunResult:
        """Send `rate` requests a second, or with `max` all it can. See `loads["load"]`."""
        from signallab.load.quick import load_document

        document = load_document(
            url,
            seconds=seconds,
            rate=rate,
            max=max,
            method=method,
            headers=list((headers or {}).items()),
            body=body,
            concurrency=concurrency,
            processes=processes,
            thresholds=_listed(thresholds),
            vary=vary,
            name=name,
            cluster=cluster,
        )
        return self.run(document, on_step=on_step)

    def find_capacity(
        self,
        url: str,
        *,
        thresholds: Thresholds,
        max_rate: float,
        trial_seconds: float | None = None,
        method: str | None = None,
        headers: Mapping[str, str] | None = None,
        body: str | None = None,
        concurrency: int | None = None,
        processes: int | None = None,
        vary: bool = False,
        name: str | None = None,
        cluster: bool = False,
        on_step: OnStep | None = None,
    ) -> RunResult:
        """Search for the highest rate at which thresholds hold. See `loads["load"].capacity`."""
        from signallab.load.quick import capacity_document

        document = capacity_document(
            url,
            thresholds=_listed(thresholds),
            max_rate=max_rate,
            trial_seconds=trial_seconds,
            method=method,
            headers=list((headers or {}).items()),
            body=body,
            concurrency=concurrency,
            processes=processes,
            vary=vary,
            name=name,
            cluster=cluster,
        )
        return self.run(document, on_step=on_step)

    def start_emulator(
        self,
        emulator: Document | str,
        *,
        bind: str | None = None,
        params: Document | None = None,
        seed: int | None = None,
        library: str | Path | None = None,
    ) -> "RunningEmulator":
        """Start a document, or a library entry by id or name. Its port is open on return."""
        found = (
            emulator_library(library, self._data_dir).find(emulator)
            if isinstance(emulator, str)
            else emulator
        )
        start = emulator_start(found, bind, params=params, seed=seed)
        return RunningEmulator(self, self._client.call(start))

    def start_relay(
        self,
        listen: str,
        target: str,
        *,
        protocol: Literal["udp", "tcp"] = "udp",
        profile: Document | str | None = None,
        seed: int | None = None,
    ) -> "RunningRelay":
        """Forward `listen` to `target`, impaired by a profile or by a preset's name."""
        config = {"listen": listen, "target": target, "protocol": protocol}
        job = self._ask(NetsimStart, config=config | {"profile": profile, "seed": seed})
        return RunningRelay(self, job)

    def compare(self, a: str | Sequence[str], b: str | Sequence[str]) -> Comparison:
        """Compare runs by name, `a` before and `b` after. Each side may have several."""
        return self._ask(ExperimentCompare, a=",".join(_listed(a)), b=",".join(_listed(b)))

    def runs(self, experiment: str | None = None, *, limit: int = 50) -> list[RunSummary]:
        """Stored runs, newest first."""
        return self._ask(RunsList, experiment=experiment, limit=limit).runs

    def report(self, name: str) -> Report:
        return self._ask(RunReport, name=name)

    def jobs(self) -> list[Job]:
        return self._ask(JobsList)

    def logs(self, job_id: int) -> list[str]:
        """The last output of a running or ended job."""
        return self._ask(JobLogs, id=job_id).lines

    def stop(self, job_id: int) -> bool:
        """Stop a job and wait for its end. False if it was not running."""
        return self._ask(JobStop, id=job_id)

    def _ask(self, kind: type[Command[R]], /, **arguments: Any) -> R:
        return self._client.call(checked(kind, **arguments))


def _listed(given: str | Sequence[R]) -> Sequence[str | R]:
    """A text is one item, although it passes for a sequence of letters."""
    return [given] if isinstance(given, str) else given


@dataclass(frozen=True)
class _Service:
    _lab: Lab = field(repr=False)
    job: Job

    @property
    def local(self) -> str:
        """The `IP:port` that it listens on."""
        return str(self.job.params["local"])

    def stop(self) -> None:
        self._lab.stop(self.job.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class RunningEmulator(_Service):
    @property
    def url(self) -> str:
        """Where a client on the engine's machine reaches it, such as `http://127.0.0.1:8080`."""
        return emulator_url(self.job)

    def exchanges(self, *, after: int = 0, limit: int = 500) -> Exchanges:
        """Its counts, and its kept exchanges after the one numbered `after`."""
        return self._lab._ask(EmulatorExchanges, jobId=self.job.id, after=after, limit=limit)

    def set_down(
        self, down: bool, *, fault: Literal["unavailable", "reset", "timeout"] = "unavailable"
    ) -> None:
        self._lab._ask(EmulatorDown, jobId=self.job.id, down=down, fault=fault)


class RunningRelay(_Service):
    def set_profile(self, profile: Document | str) -> None:
        """Begin a new phase. It applies to open connections too."""
        self._lab._ask(NetsimSetProfile, jobId=self.job.id, profile=profile)

    def read(self) -> RelayRecord:
        """Its counts and phases."""
        return self._lab._ask(NetsimRead, jobId=self.job.id)
