"""Our load generator and its peers, each on the client's core."""

import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.machine import CLIENT_CORE, peak_memory_mb
from bench.peers import on_core, program
from signallab.client.blocking import BlockingClient
from signallab.commands.runs import ExperimentRun
from signallab.load.quick import load_document
from signallab.results.loads import LoadResult

CONNECTIONS = 64

_K6 = """
import http from "k6/http";
export const options = { discardResponseBodies: true };
export default function () { http.get(__ENV.URL); }
"""
_SEND_LOOP = r"""
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    struct sockaddr_in to = {.sin_family = AF_INET, .sin_port = htons(atoi(argv[1]))};
    to.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int own = socket(AF_INET, SOCK_DGRAM, 0);
    if (connect(own, (struct sockaddr *)&to, sizeof to)) return 1;
    long sent = 0;
    double began = now();
    while (now() - began < atof(argv[2]))
        for (int n = 0; n < 128; n++) sent += send(own, "0123456789abcdef", 16, 0) > 0;
    printf("%f\n", sent / (now() - began));
}
"""


def ours(url: str, seconds: float, rate: float | None = None, **options: Any) -> dict[str, Any]:
    """A load of one process, flat out unless it has a rate."""
    options = {"concurrency": CONNECTIONS, "processes": 1, **options}
    return load_document(url, seconds=seconds, rate=rate, max=rate is None, **options)


def measured(client: BlockingClient, document: dict[str, Any]) -> LoadResult:
    result = client.call(ExperimentRun(document))
    if not result.passed or result.loads["load"].failed:
        raise RuntimeError(f"the load did not go well: {result.error or result.loads}")
    return result.loads["load"]


def k6_command(folder: Path, source: str, url: str, seconds: int) -> tuple[list[str], Path]:
    """The command that runs a script, and the file in which it leaves its summary."""
    script, summary = folder / "script.js", folder / "summary.json"
    script.write_text(source)
    command = [*on_core(CLIENT_CORE), program("k6"), "run", "--no-usage-report", "--quiet"]
    command += ["--address=", f"--vus={CONNECTIONS}", f"--duration={seconds}s"]
    return [*command, f"--env=URL={url}", f"--summary-export={summary}", str(script)], summary


def k6_peak_memory_mb(url: str, seconds: int) -> float:
    with tempfile.TemporaryDirectory(prefix="k6-") as folder:
        command, _ = k6_command(Path(folder), _K6, url, seconds)
        peak = 0.0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(AssertionError):  # It has just exited.
                    peak = peak_memory_mb(process.pid)
                time.sleep(0.1)
        return peak


def send_loop(port: int, seconds: int) -> float:
    """Datagrams per second from a bare loop in C."""
    with tempfile.TemporaryDirectory(prefix="send-loop-") as folder:
        built = str(Path(folder, "loop"))
        compiler = [program("cc"), "-O2", "-xc", "-", "-o", built]
        subprocess.run(compiler, input=_SEND_LOOP, text=True, check=True)
        command = [*on_core(CLIENT_CORE), built, str(port), str(seconds)]
        return float(subprocess.check_output(command))
