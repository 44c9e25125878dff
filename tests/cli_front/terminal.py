"""The real `signallab` command, in a process of its own."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from tests.engines import PATIENCE_S
from tests.forking import popen

COMMAND = (sys.executable, "-P", "-m", "cli_front")


@dataclass
class Ended:
    code: int
    out: str
    err: str

    def __post_init__(self):
        assert "Traceback" not in self.err, self.err

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def of_type(self, kind):
        return [line for line in self.lines if line["type"] == kind]

    @property
    def error(self):
        return self.of_type("error")[0]["error"]


class Running:
    """A process, with ways to read what the command says."""

    def __init__(self, process):
        self._process = process

    def __getattr__(self, name):
        return getattr(self._process, name)

    def until(self, **facts):
        """The next JSON line with these values."""
        for line in map(json.loads, self.stdout):
            if facts.items() <= line.items():
                return line
        raise AssertionError(f"it ended before {facts}: {self.stderr.read()}")

    def end(self, stop=signal.SIGINT):
        """Send the signal, if any, and give what was not read yet."""
        if stop:
            self.send_signal(stop)
        out, err = self.stdout.read(), self.stderr.read()
        return Ended(self.wait(PATIENCE_S), out, err)


@contextmanager
def running(*args, env=None, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with popen(
        [*COMMAND, *map(str, args)],
        env=os.environ | (env or {}),
        encoding="utf-8",
        **pipes | options,
    ) as process:
        try:
            yield Running(process)
        finally:
            process.kill()


def signallab(*args, env=None, cwd=None):
    with running(*args, env=env, cwd=cwd) as process:
        out, err = process.communicate(timeout=3 * PATIENCE_S)
    return Ended(process.returncode, out, err)
