"""One round: a front's life from its start, through many faults, to a fault that ends it."""

import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import psutil

from bench.faults.front import DESCRIPTORS, PATIENCE_S, Call, Front, Refused, Result
from bench.faults.work import Work
from signallab.errors import LabError
from signallab.results.runs import read_report

FAULTS_PER_ROUND = 25
#: Freezing is the rarer fault only because each one takes many seconds to be noticed.
FROZEN_SHARE = 0.12

HUNG, PROCESS, PORT, REPORT = "hang", "process left", "port left", "unreadable report"
BYSTANDER, WRONG = "bystander lost", "wrong answer"


class Finding(Exception):
    """Something that must not happen. It ends its round, whose state is unknown from then on."""

    def __init__(self, kind: str, detail: object) -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


@dataclass
class Outcome:
    #: What each fault was, and the seconds until all had settled after it.
    faults: list[tuple[str, float]] = field(default_factory=list)
    reports: int = 0
    finding: Finding | None = None


def play(seed: int, work: Work, folder: Path) -> Outcome:
    """The seed decides the faults and their moments. What a moment meets is up to the machine."""
    outcome = Outcome()
    front = Front(work.command, folder, work.env)
    try:
        _Round(front, work, Random(seed), outcome).play()
        _check_files(folder, outcome)
    except TimeoutError:
        outcome.finding = Finding(HUNG, "a call got no answer")
    except Refused as error:
        outcome.finding = Finding(WRONG, error)
    except Finding as finding:
        outcome.finding = finding
    finally:
        front.close()
    return outcome


def _check_files(folder: Path, outcome: Outcome) -> None:
    for path in folder.glob("runs/*.json"):
        outcome.reports += 1
        try:
            read_report(path)
        except LabError as error:
            raise Finding(REPORT, error) from error
    log = (folder / "stderr").read_text()
    if "Traceback" in log:
        raise Finding(WRONG, log[-2000:])


class _Round:
    def __init__(self, front: Front, work: Work, chance: Random, outcome: Outcome) -> None:
        self._front = front
        self._work = work
        self._chance = chance
        self._faults = outcome.faults
        self._hit_at = 0.0

    def play(self) -> None:
        self._front.greet()
        self._set_up()
        weights = {self._hit_worker: 45, self._cancel: 28, self._hit_forkserver: 12}
        weights |= {self._hit_supervisor: 4, self._pause_front: 3}
        if self._work.has_job_tools:
            weights[self._exhaust_descriptors] = 5
        if self._work.has_job_tools and sys.platform == "linux":
            weights[self._starve_forkserver] = 3
        while len(self._faults) < FAULTS_PER_ROUND - 1:
            [fault] = self._chance.choices(list(weights), list(weights.values()))
            fault()
            self._tidy_up()
        self._end_front()

    def _hit_worker(self) -> None:
        call, number = self._begin_and_wait(), self._signal()
        choice = self._chance.random()
        workers = list(self._other_workers().values())
        if workers:
            victim = workers[int(choice * len(workers))]
            kinds = {job["pid"]: job["kind"] for job in self._jobs()}
            default = "sender or starting" if self._work.has_job_tools else "messenger"
            with suppress(psutil.NoSuchProcess):
                self._hit(f"{kinds.get(victim.pid, default)} worker", victim, number)
                self._answer_to(call)
                self._within_patience(PROCESS, lambda: victim.pid in self._front.workers())
                self._settled()
        self._answer_to(call)

    def _hit_forkserver(self) -> None:
        call, number = self._begin_and_wait(), self._signal()
        forkservers = self._front.supervisor().children()
        for forkserver in forkservers:  # After an earlier fault there may be none yet.
            self._hit("forkserver", forkserver, number)
        self._must_succeed(self._answer_to(call))
        for forkserver in forkservers:
            self._within_patience(PROCESS, forkserver.is_running)
            self._settled()

    def _hit_supervisor(self) -> None:
        call = self._begin_and_wait()
        old = self._front.engine_processes().keys()
        number = self._signal(frozen_share=0.4)
        self._hit("supervisor", self._front.supervisor(), number)
        self._answer_to(call)
        self._within_patience(PROCESS, lambda: old & self._front.engine_processes().keys())
        self._within_patience(PORT, self._work.open_ports)
        self._settled()
        self._set_up()

    def _cancel(self) -> None:
        call = self._work.begin(self._front, self._chance)
        time.sleep(self._chance.random() ** 3 / 10)
        self._note("call cancelled")
        self._front.cancel(call)
        time.sleep(0.1)  # A start that escapes the cancel and shows later is found by `_tidy_up`.
        self._within_patience(PROCESS, self._untold_jobs)
        self._settled()

    def _pause_front(self) -> None:
        call = self._begin_and_wait()
        self._hit("front", psutil.Process(self._front.process.pid), signal.SIGSTOP)
        time.sleep(2 * self._chance.random())
        self._front.process.send_signal(signal.SIGCONT)
        self._must_succeed(self._answer_to(call))
        self._settled()

    def _exhaust_descriptors(self) -> None:
        self._note("descriptors exhausted")
        emulator = {"protocol": "udp", "bind": "127.0.0.1:0"}
        calls = [
            self._front.begin("start_emulator", emulator=emulator) for _ in range(DESCRIPTORS // 4)
        ]
        codes = {self._answer_to(call).get("error", {}).get("code") for call in calls}
        if codes != {None, "engine.descriptors"}:
            raise Finding(WRONG, codes)
        self._settled()

    def _starve_forkserver(self) -> None:
        """It cannot take a new worker's descriptors, so the start must fail with its own error."""
        for forkserver in self._front.supervisor().children():
            self._note("forkserver without descriptors")
            limits = forkserver.rlimit(resource.RLIMIT_NOFILE)
            forkserver.rlimit(resource.RLIMIT_NOFILE, (self._chance.randrange(3, 12), limits[1]))
            error = self._answer_to(self._work.begin(self._front, self._chance)).get("error")
            with suppress(psutil.NoSuchProcess):
                forkserver.rlimit(resource.RLIMIT_NOFILE, limits)
            if error and error["code"] not in ("engine.fork_failed", "worker.crashed"):
                raise Finding(WRONG, error)
            self._settled()

    def _end_front(self) -> None:
        self._begin_and_wait()
        ending = self._chance.choice((signal.SIGKILL, signal.SIGTERM, signal.SIGINT))
        over_frozen = ending != signal.SIGKILL and self._chance.random() < 0.3
        if over_frozen:
            self._front.supervisor().suspend()
        name = "front with a frozen supervisor" if over_frozen else "front"
        self._hit(name, psutil.Process(self._front.process.pid), ending)
        self._within_patience(HUNG, lambda: self._front.process.poll() is None)
        self._within_patience(PROCESS, self._front.engine_processes)
        self._within_patience(PORT, self._work.open_ports)
        self._settled()

    def _set_up(self) -> None:
        # The front learns of a supervisor's death a moment after we do, so this call may fail.
        self._hit_at = time.monotonic()
        self._answer_to(
            self._front.begin("list_jobs" if self._work.has_job_tools else "receive_messages")
        )
        self._work.set_up(self._front)
        self._front.supervisor()

    def _tidy_up(self) -> None:
        """Stop what the last call started, and check that only the bystanders are left."""
        self._hit_at = time.monotonic()
        self._within_patience(PROCESS, self._untold_jobs)
        bystanders = self._work.bystanders()
        jobs = {job["id"]: job["pid"] for job in self._jobs()}
        if not bystanders.items() <= jobs.items() or not self._work.bystanders_answer():
            raise Finding(BYSTANDER, self._front.call("list_jobs")["ended"][:5])
        for job_id in jobs.keys() - bystanders.keys():
            self._answer_to(self._front.begin("stop_job", id=job_id))
        self._within_patience(PROCESS, lambda: len(self._jobs()) > len(bystanders))
        # The sender, or the messenger, stays by design.
        self._within_patience(PROCESS, lambda: list(self._other_workers())[1:])
        self._within_patience(PORT, self._work.open_ports)

    def _begin_and_wait(self) -> Call:
        call = self._work.begin(self._front, self._chance)
        time.sleep(self._chance.random() ** 2 / 2)  # Mostly early, while workers are starting.
        self._hit_at = time.monotonic()
        return call

    def _signal(self, frozen_share: float = FROZEN_SHARE) -> signal.Signals:
        return signal.SIGSTOP if self._chance.random() < frozen_share else signal.SIGKILL

    def _hit(self, name: str, process: psutil.Process, number: signal.Signals) -> None:
        process.send_signal(number)
        self._note(f"{name} {number.name}")

    def _note(self, fault: str) -> None:
        self._hit_at = time.monotonic()
        self._faults.append((fault, 0))

    def _settled(self) -> None:
        self._faults[-1] = (self._faults[-1][0], time.monotonic() - self._hit_at)

    def _answer_to(self, call: Call) -> Result:
        result = call.result.result(max(0, self._hit_at + PATIENCE_S - time.monotonic()))
        if (result.get("error") or {}).get("code") == "engine.internal":
            raise Finding(WRONG, result["error"])
        return result

    def _must_succeed(self, result: Result) -> None:
        if result.get("error"):
            raise Finding(BYSTANDER, result["error"])

    def _within_patience(self, kind: str, left: Callable[[], object]) -> None:
        """Wait until nothing is `left`."""
        while remainder := left():
            if time.monotonic() > self._hit_at + PATIENCE_S:
                raise Finding(kind, remainder)
            time.sleep(0.05)

    def _jobs(self) -> list[Result]:
        return self._front.call("list_jobs")["jobs"] if self._work.has_job_tools else []

    def _untold_jobs(self) -> set[int]:
        return {job["id"] for job in self._jobs() if not job["parent"]} - self._front.told_jobs

    def _other_workers(self) -> dict[int, psutil.Process]:
        spared = self._work.bystanders().values()
        return {pid: each for pid, each in self._front.workers().items() if pid not in spared}
