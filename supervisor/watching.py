"""The CPU and memory of a local process tree while a load runs."""

import asyncio
import os
import time
from contextlib import suppress

import psutil

from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.results.loads import LoadResult, Usage, Watched


class ProcessWatch:
    """Takes a reading at each whole second of the load. A day of them is a few megabytes."""

    def __init__(self, pid: int) -> None:
        try:
            self._process = psutil.Process(pid)
            self._name = self._process.name()
            self._process.cpu_times()
        except (psutil.Error, OverflowError):
            raise LabError("load.no_process", field=("load", "watch_pid"), pid=pid) from None
        #: When each was taken, the CPU seconds used so far, and the bytes of memory in use.
        self._readings: list[tuple[float, float, int]] = []
        self._is_gone = False

    async def follow(self, start_at: float) -> None:
        """Take a reading each second from this Unix time on, until cancelled."""
        while not self._is_gone:
            await asyncio.sleep(start_at + len(self._readings) - time.time())
            await self.read()

    async def read(self) -> None:
        """Take one reading, in a thread because finding the children reads all of /proc."""
        try:
            self._readings.append(await asyncio.to_thread(self._reading))
        except psutil.Error:
            self._is_gone = True

    def memory_mb(self) -> list[float]:
        """For each second of the load, as it was at that second's end."""
        return [memory / 2**20 for _, _, memory in self._readings[1:]]

    def warnings(self) -> list[Problem]:
        """A warning if the process ended during the load."""
        return [problem("load.process_ended", pid=self._process.pid)] if self._is_gone else []

    def add_to(self, result: LoadResult) -> None:
        """Put the readings into a load's result, in the rows of its time line."""
        readings, per_row = self._readings, result.seconds_per_row
        if len(readings) < 2:
            return
        rows = []
        for first in range(0, len(readings) - 1, per_row):
            row = readings[first : first + per_row + 1]
            percent = 100 * max(row[-1][1] - row[0][1], 0) / (row[-1][0] - row[0][0])
            rows.append(Usage(round(percent, 1), _megabytes(max(each[2] for each in row))))
        cpu_s = max(readings[-1][1] - readings[0][1], 0)
        result.watched = Watched(
            pid=self._process.pid,
            name=self._name,
            cpu_s=round(cpu_s, 3),
            peak_memory_mb=_megabytes(max(each[2] for each in readings)),
            seconds=rows[: len(result.seconds)],
        )
        if result.sent and not self._is_gone:
            result.cpu_us_per_request = round(1e6 * cpu_s / result.sent, 2)

    def _reading(self) -> tuple[float, float, int]:
        """The time of a child that has ended is in its parent's `children_` times."""
        root, now = self._process, time.monotonic()
        if root.status() == psutil.STATUS_ZOMBIE:
            raise psutil.ZombieProcess(root.pid)
        tree = {root, *root.children(recursive=True)}
        ourselves = psutil.Process(os.getpid())
        if ourselves in tree:  # A test that serves and loads from one process would count us too.
            tree -= {ourselves, *ourselves.children(recursive=True)}
        cpu_s, memory = 0.0, 0
        for process in tree:
            with suppress(psutil.Error):
                cpu_s += sum(process.cpu_times()[:4])
                memory += process.memory_info().rss
        return now, cpu_s, memory


def _megabytes(size: int) -> float:
    return round(size / 2**20, 1)
