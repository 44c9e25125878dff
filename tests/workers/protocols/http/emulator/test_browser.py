"""Chromium as the client: it enforces CORS, and has its own EventSource and WebSocket."""

import os
import subprocess

import psutil

from bench.peers import program
from tests.engines import eventually
from tests.signallab.exporting.browser import FLAGS
from tests.workers.emulators.emulated import Emulated, route

PAGE = """<script type="module">
const found = {};
const attempt = (url, options) => fetch(url, options).catch(() => null);
const created = await attempt("{{api}}/orders", {method: "POST", credentials: "include",
  headers: {"Content-Type": "application/json", "X-Key": "1"}, body: '{"sku": "a"}'});
found.order = [created.status, created.headers.get("location"), await created.json()];
found.withoutCors = await attempt("{{closed}}/");
found.events = await new Promise(resolve => {
  const source = new EventSource("{{api}}/events"), seen = [];
  source.onmessage = event => seen.push(event.data);
  source.addEventListener("end", event => {
    source.close();
    resolve([...seen, event.lastEventId]);
  });
});
found.messages = await new Promise(resolve => {
  const socket = new WebSocket("{{ws}}", ["chat"]), seen = [];
  socket.onopen = () => socket.send("é");
  socket.onmessage = event => seen.push(event.data);
  socket.onclose = event => resolve([...seen, event.code]);
});
await fetch("/found", {method: "POST", body: JSON.stringify(found)});
</script>"""


def test_a_page_calls_another_origin_and_reads_its_events_and_its_websocket(engine, tmp_path):
    events = [{"data": "one\ntwo"}, {"after_ms": 20, "event": "end", "id": "7"}]
    routes, resources = [route("GET /events", events=events)], [{"path": "/orders"}]
    api = Emulated(engine, "http", cors=True, routes=routes, resources=resources)
    closed = Emulated(engine, "http", routes=[route("GET /")])
    ws = Emulated(
        engine, "ws", greeting="hi", rules=[{"reply": "<{{request.text}}>", "close": True}]
    )
    page = route("GET /", headers={"Content-Type": "text/html; charset=utf-8"}, body=PAGE)
    params = {"api": api.url, "closed": closed.url, "ws": f"ws://{ws.address}"}
    site = Emulated(engine, "http", routes=[page, route("POST /found")], params=params)

    flags = [f"{each}, EXCLUDE 127.0.0.1" if "resolver" in each else each for each in FLAGS]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [program("chromium"), *flags, "--no-proxy-server", f"--user-data-dir={tmp_path}"]
    browser = psutil.Popen([*command, site.url], stderr=subprocess.DEVNULL)
    try:
        (report,) = eventually(
            lambda: [each for each in site.read().exchanges if each.rule == 2], 90
        )
    finally:
        browser.terminate()
        browser.wait()

    assert report.data["json"] == {
        "order": [201, "/orders/1", {"id": 1, "sku": "a"}],
        "withoutCors": None,
        "events": ["one\ntwo", "7"],
        "messages": ["hi", "<é>", 1000],
    }
    assert api.read().exchanges[0].request == "OPTIONS /orders"
