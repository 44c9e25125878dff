"""A small web app with sessions, a login and CSRF tokens, for recordings to be replayed against."""

import json
import secrets
import threading
from collections import Counter
from contextlib import contextmanager
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

PASSWORD = "correct horse&1"
LOGIN = """<link rel="stylesheet" href="/app.css"><form method="post" action="/login">
<input name="name"><input name="password" type="password">
<input type="hidden" name="csrf" value="{csrf}"><button>Log in</button></form>"""
HOME = """<meta name="csrf-token" content="{csrf}"><button onclick="pay()">Pay</button><script>
async function pay() {{
  const headers = {{"X-CSRF-Token": document.querySelector("meta").content}};
  const made = await fetch("/payments", {{method: "POST", headers, body: '{{"sum":1}}'}});
  document.title = await (await fetch("/payments/" + (await made.json()).id)).text();
}}</script>"""


class Bank(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.sessions = {}
        self.payments = []
        self.statuses = Counter()


@contextmanager
def bank():
    with Bank() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        with self.server.lock:
            status, body, headers = self._answer(dict(parse_qsl(sent)))
            self.server.statuses[status] += 1
        self.send_response(status)
        for name, value in {"Content-Type": "text/html", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_GET

    def _answer(self, form):
        cookie = SimpleCookie(self.headers.get("Cookie", "")).get("sid")
        session = self.server.sessions.get(cookie and cookie.value, {})
        token = form.get("csrf") or self.headers.get("X-CSRF-Token")
        # Each token serves once.
        if self.command == "POST" and token != session.pop("csrf", ""):
            return 403, "wrong token", {}
        match self.command, self.path:
            case "GET", "/app.css" | "/favicon.ico":
                return 200, "", {"Content-Type": "text/css"}
            case "GET", "/login":
                session = {"csrf": secrets.token_urlsafe()}
                return 200, LOGIN.format(**session), self._begin(session)
            case "POST", "/login" if form.get("password") == PASSWORD:
                return 303, "", self._begin({"name": form["name"]}) | {"Location": "/home"}
            case _ if "name" not in session:
                return 401, "log in", {}
            case "GET", "/home":
                session["csrf"] = secrets.token_urlsafe()
                return 200, HOME.format(**session), {}
            case "POST", "/payments":
                self.server.payments.append(session)
                made = json.dumps({"id": len(self.server.payments)})
                return 201, made, {"Content-Type": "application/json"}
        is_own = self.server.payments[int(self.path.rpartition("/")[2]) - 1] is session
        return (200, "paid", {}) if is_own else (403, "not yours", {})

    def _begin(self, session):
        sid = secrets.token_hex()
        self.server.sessions[sid] = session
        return {"Set-Cookie": f"sid={sid}; Path=/; HttpOnly"}

    def log_message(self, *_):
        pass
