"""What every part of `Lab` rests on: its client, and running a document."""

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
from signallab.command_types import Command, Job
from signallab.commands.jobs import JobLogs, JobsList, JobStop
from signallab.commands.outputs import Out
from signallab.commands.runs import ExperimentCheck, ExperimentRun
from signallab.commands.saved import ExperimentFind, Runnable
from signallab.errors import LabError
from signallab.experiments.validation import fitting_timeout
from signallab.preparing.outputs import with_checked_file
from signallab.preparing.sources import (
    Source,
    checked,
    find_locally,
    naming_a_source,
    with_its_files,
)
from signallab.problems import Problem
from signallab.results.events import Event
from signallab.results.runs import RunResult, StepEvent
from signallab.scripts.files import is_importing
from signallab.settings import engine_options

R = TypeVar("R")
Document = Mapping[str, Any]
OnStep = Callable[[StepEvent], None]
#: An `on_step` that is this far behind misses steps. The result still has them.
MAX_WAITING_STEPS = 10_000


class LabCore:
    """Owns the client. Each other file of this package adds the methods of one job."""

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
        if is_importing.get():
            raise LabError("script.starts_lab")
        local: dict[str, Any] = {
            "data_dir": data_dir,
            "secrets": secrets,
            "secrets_dir": secrets_dir,
            "allow_targets": listed(allow_targets),
            "ray": ray,
        }
        given = [name for name, value in local.items() if value]
        client: Client
        if not server:
            client = EmbeddedClient(engine_options(**local, allow_code=True))
        elif given:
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
        experiment: Source,
        *,
        params: Document | None = None,
        profile: str | None = None,
        seed: int | None = None,
        timeout: float | None = None,
        once: bool = False,
        trace: bool = False,
        out: Document | None = None,
        on_step: OnStep | None = None,
    ) -> RunResult:
        """Run a document, a file, a script, a report, or a template, saved experiment or run.

        By default the time-out fits what it plans. `once` takes the load off its journeys. `trace`
        takes it off all nodes, and keeps each request and its answer in the result's `trace`.
        """
        asked = self._find(experiment).settings(params, profile, seed)
        command = checked(ExperimentRun, **asked, timeout=timeout, once=once, trace=trace)
        if out:
            given = {
                name: str(each) if isinstance(each, Path) else each for name, each in out.items()
            }
            command.out = with_checked_file(checked(Out, **{"replace": True} | given))
        if timeout is None:
            command.timeout = fitting_timeout(command.document, command.profile, command.overrides)
        steps: SimpleQueue[StepEvent | None] = SimpleQueue()

        def keep(event: Event) -> None:
            if isinstance(event, StepEvent) and steps.qsize() < MAX_WAITING_STEPS:
                steps.put(event)

        reply = self._client.submit(command, keep)
        reply.add_done_callback(lambda _: steps.put(None))
        try:
            # `on_step` runs in this thread. In the client's, it would deadlock if it used the lab.
            while step := steps.get():
                if on_step:
                    on_step(step)
            result: RunResult = reply.result()
            return result
        finally:
            reply.cancel()  # After Ctrl+C or the callback's exception, this ends the run.

    def validate(
        self,
        experiment: Source,
        *,
        params: Document | None = None,
        profile: str | None = None,
    ) -> list[Problem]:
        """Return the warnings, or raise a LabError with every problem. Nothing is sent."""
        settings = self._find(experiment).settings(params, profile)
        del settings["seed"]
        return self._ask(ExperimentCheck, **settings).warnings

    def jobs(self) -> list[Job]:
        """The running jobs."""
        return self._ask(JobsList)

    def logs(self, job_id: int) -> list[str]:
        """The last output of a running or ended job."""
        return self._ask(JobLogs, id=job_id).lines

    def stop(self, job_id: int) -> bool:
        """Stop a job and wait for its end. False if it was not running."""
        return self._ask(JobStop, id=job_id)

    def _find(self, source: Source) -> Runnable:
        with naming_a_source(source):
            return find_locally(source) or with_its_files(self._ask(ExperimentFind, name=source))

    def _ask(self, kind: type[Command[R]], /, **arguments: Any) -> R:
        return self._client.call(checked(kind, **arguments))


def listed(given: str | Sequence[R]) -> Sequence[str | R]:
    """Wrap a lone string in a list, so that it is not taken for a sequence of letters."""
    return [given] if isinstance(given, str) else given


@dataclass(frozen=True)
class RunningService:
    """A job that listens until it is stopped, or until its `with` block ends."""

    _lab: LabCore = field(repr=False)
    job: Job

    @property
    def local(self) -> str:
        """The `IP:port` that it listens on."""
        return str(self.job.params["local"])

    def stop(self) -> None:
        """Stop the job and wait for its end."""
        self._lab.stop(self.job.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
