"""The lab host's page: what ten viewers cost a full-rate load, and how soon 10,000 runs open.

Viewers sit at other machines, so here they are the requests that the page makes and no browser.
"""

import http.client
import json
import time
from contextlib import ExitStack, closing
from typing import Any
from urllib.parse import urlsplit

from bench.harness import ROUNDS, Bench
from bench.peers import nginx, program
from bench.suites.host import MEMORY_SLACK_MB, Host, lab_host
from bench.suites.reports import REPORTS, fill, real_report

VIEWERS = 10
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_QUIET += ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Viewer:
    """One open page, with its connection."""

    def __init__(self, host: Host) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(host.url).netloc)
        self._headers = {
            "Authorization": f"Bearer {host.token}",
            "Content-Type": "application/json",
        }

    def post(self, route: str, **arguments: Any) -> bytes:
        body = json.dumps(arguments).encode()
        self._connection.request("POST", f"/api/{route}?lang=en", body, self._headers)
        response = self._connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(answer.decode())
        return answer

    def refresh(self, job_id: int) -> bytes:
        """What the view of a running load asks once a second."""
        return self.post("invoke/run_get", jobId=job_id, charts=True)

    def close(self) -> None:
        self._connection.close()


def run(bench: Bench) -> None:
    with lab_host() as host, nginx() as server, ExitStack() as stack:
        viewers = [stack.enter_context(closing(Viewer(host))) for _ in range(VIEWERS)]
        _watch_a_load(bench, host, viewers, server.url, pairs=3 if bench.quick else 16)
        _refresh_for_long(bench, host, viewers, server.url, 20 if bench.quick else 200)
    _open_the_list(bench)


def _start(viewer: Viewer, **load: Any) -> tuple[int, float]:
    """The run's job, and the Unix time at which its load began."""
    job_id = json.loads(viewer.post("start", load=load | {"seconds": 600}))["id"]
    while not (load := _load_in(viewer.refresh(job_id))):
        time.sleep(0.1)
    return job_id, load["started_ms"] / 1000


def _load_in(answer: bytes) -> dict[str, Any]:
    result = json.loads(answer)
    if result["outcome"] == "failed":
        raise RuntimeError(result["error"]["message"])
    return next((step["load"] for step in result["steps"] if "load" in step), {})


def _watch_a_load(bench: Bench, host: Host, viewers: list[Viewer], url: str, pairs: int) -> None:
    """The pages are open in every other second of one load, so that drift falls on both alike."""
    job_id, began = _start(viewers[0], url=url, max=True, concurrency=64)
    watched_seconds = range(3, 3 + 2 * pairs, 2)
    processes = [host.front, *host.front.children()]

    def cpu_s_at(second: float) -> float:
        time.sleep(max(0, began + second - time.time()))
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    extra_cpu_s = 0.0
    for second in watched_seconds:
        before, between = cpu_s_at(second - 1), cpu_s_at(second)
        for place, viewer in enumerate(viewers):
            time.sleep(max(0, began + second + place / len(viewers) - time.time()))
            viewer.refresh(job_id)
        extra_cpu_s += (cpu_s_at(second + 1) - between) - (between - before)
    time.sleep(1)
    viewers[0].post("invoke/job_stop", id=job_id)
    rows = _load_in(viewers[0].post("invoke/run_get", jobId=job_id))["seconds"]
    unwatched = [(rows[at - 1]["sent"] + rows[at + 1]["sent"]) / 2 for at in watched_seconds]
    ratios = [rows[at]["sent"] / rate for at, rate in zip(watched_seconds, unwatched, strict=True)]
    bench.record("A load at full rate, unwatched", "req/s", unwatched)
    bench.record(f"With {VIEWERS} pages open / without", "×", ratios, at_least=0.97)
    bench.record("The host's CPU for those pages", "% of a core", 100 * extra_cpu_s / pairs)


def _refresh_for_long(
    bench: Bench, host: Host, viewers: list[Viewer], url: str, times: int
) -> None:
    job_id, _ = _start(viewers[0], url=url, rate=100)

    def memory_after(rounds: int) -> float:
        for viewer in viewers * rounds:
            viewer.refresh(job_id)
        return sum(value for (_, unit), value in host.holdings().items() if unit == "MB")

    before = memory_after(times // 4)
    name = f"The host's memory over {times * VIEWERS:,} refreshes, growth from {before:.0f}"
    bench.record(name, "MB", memory_after(times) - before, at_most=MEMORY_SLACK_MB)


def _open_the_list(bench: Bench) -> None:
    from playwright.sync_api import sync_playwright

    chromium, report = program("chromium"), real_report()
    with lab_host() as host, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        fill(host.data_dir / "runs", report)

        def opening_ms(address: str, awaited: str) -> float:
            headers = {"Authorization": f"Bearer {host.token}"}
            with browser.new_context(extra_http_headers=headers) as context:
                page = context.new_page()
                began = time.perf_counter()
                page.goto(f"{host.url}/#/{address}")
                page.wait_for_selector(awaited)
                return (time.perf_counter() - began) * 1000

        rounds = [opening_ms("runs", "tbody tr") for _ in range(1 if bench.quick else ROUNDS)]
        name = f"Opening the list of {REPORTS:,} runs in Chromium"
        bench.record(f"{name}, first visit", "ms", rounds[0], at_most=1000)
        bench.record(name, "ms", rounds, at_most=1000)
        bench.record("A first search of them all", "ms", opening_ms("runs?search=none", "section"))
