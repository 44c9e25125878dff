"""Compares what another tool sends with what its import sends, as one server receives both."""

import json
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch
from urllib.parse import unquote_plus

from signallab import Lab
from signallab.credentials import SecretNames
from signallab.importing.journey import escaped
from tests.signallab.importing.conftest import imported

ANSWER = {"token": "t0k.en-77", "id": 41, "user": {"name": "Zoë A", "tags": ["x", "y"]}, "ok": True}
#: Each client describes itself and its connection with these, unless it is told what to send.
_CLIENTS_OWN = {
    "user-agent": r"(curl|signallab|PostmanRuntime)/[0-9][\w.]*",
    "accept-encoding": "gzip, deflate, br",
    "cache-control": "no-cache",
    "postman-token": ".*",
    "connection": "keep-alive",
    "expect": "100-continue",
    "content-length": ".*",
}


class _Handler(BaseHTTPRequestHandler):
    """Answers `/…/to302` with that redirect, and `/…/login` with a cookie."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1  # One write for each answer, so that no client waits for a delayed ACK.

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._answer

    def handle_expect_100(self):
        super().handle_expect_100()
        self.wfile.flush()
        return True

    def _answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        case = re.search(r"/c([0-9]+)/", self.path)
        self.server.seen[int(case[1])].append(_comparable(self, body))
        redirect = re.search("/to(30[0-9])", self.path)
        self.send_response(int(redirect[1]) if redirect else 200)
        if redirect:
            self.send_header("Location", f"{case[0]}moved")
        if "/login" in self.path:
            self.send_header("Set-Cookie", f"visit=v{case[1]}; Path={case[0]}")
        content = json.dumps(ANSWER).encode()
        self.send_header("X-Next", "page-2")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def log_message(self, *_):
        pass


def _comparable(request, body):
    """Without what a server takes for the same: boundaries, the case of escapes, headers' order."""
    headers = defaultdict(list)
    for name, value in request.headers.items():
        if not re.fullmatch(_CLIENTS_OWN.get(name.lower(), "(?!)"), value):
            headers[name.lower()].append(value.strip())
    if boundary := re.search("boundary=(.+)", "".join(headers.get("content-type", ()))):
        body = body.replace(boundary[1].encode(), b"")
        headers["content-type"] = [headers["content-type"][0].replace(boundary[1], "")]
    if "cookie" in headers:  # Only later versions of curl put a blank between two of its -b.
        headers["cookie"] = [each.replace("; ", ";") for each in headers["cookie"]]
    if request.path.endswith("/moved"):  # Newman adds the one, and curl keeps the other.
        headers.pop("referer", None)
        if not body:
            headers.pop("content-type", None)
    target = re.sub("%[0-9a-f]{2}", lambda escape: escape[0].upper(), request.path, flags=re.I)
    target = target.removesuffix("?")  # With -T, curl sends a bare one only some of the time.
    # A secret is encoded for its place, whichever way its value was spelt there.
    target, text = (
        re.sub(r"(?:password|token)=[^&\s]+", lambda field: unquote_plus(field[0]), each)
        for each in (target, body.decode("latin-1"))
    )
    text = re.sub(r'(?<="password":) ?"(?:[^"\\]|\\.)*"', _json_value, text)
    return {"method": request.command, "target": target, **headers, "body": text}


def _json_value(string):
    return json.loads(string[0].encode("latin-1"), strict=False)


@contextmanager
def receiver():
    """`take()` gives the requests since the last call, by the number in their path's `/c7/`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.seen, server.host = defaultdict(list), f"127.0.0.1:{server.server_port}"

        def take():
            seen, server.seen = server.seen, defaultdict(list)
            return seen

        server.take = take
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def imported_with_secrets(source, **options):
    """The import, and for each secret the value that it replaced or the variable that it reads."""
    values, holding = {}, SecretNames.holding

    def noting(names, label, value):
        expression = holding(names, label, value)
        values[expression.removeprefix("secret.")] = value.rpartition("\0")[2]
        return expression

    with patch.object(SecretNames, "holding", noting):
        return imported(source, **options), values


def run_together(imports, folder):
    """Run these imports' steps one after the other, since starting a run for each would be slow."""
    by_cookies = defaultdict(list)
    for number, (result, secrets) in enumerate(imports):
        steps = json.dumps(result.document["nodes"][0]["steps"])
        steps = re.sub(r"secret\.(\w+)", rf"secret.N{number}_\1", steps)
        for name in result.secrets:
            (folder / f"N{number}_{name}").write_text(secrets.get(name) or "unknown")
        values = {each["name"]: each["value"] for each in result.document["params"]}
        if base := values.pop("base", ""):
            steps = steps.replace("{{base}}", base)
        settings = [{"type": "set", "values": {k: escaped(v) for k, v in values.items()}}]
        for step in settings * bool(values) + json.loads(steps):
            step.pop("id", None)
            # The other tools go on after a failure, too.
            by_cookies[result.document.get("cookies", True)].append(
                step | {"on_failure": "continue"}
            )
    # A lab of its own, because a lab masks the secrets that it has seen in all later results.
    with Lab(data_dir=folder / "data", secrets_dir=folder) as lab:
        for cookies, steps in by_cookies.items():
            journey = {"id": "all", "type": "journey", "steps": steps}
            lab.run({"name": "Imported", "cookies": cookies, "nodes": [journey]})
