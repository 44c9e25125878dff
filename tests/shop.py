"""A shop with real sessions, on Starlette and uvicorn, that counts what it is asked."""

import secrets
import socket
import threading
from collections import Counter
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse
from starlette.routing import Route

from tests.engines import eventually


class Shop:
    """A login gives a token and a cookie. Later requests name their account in `X-Account`."""

    def __init__(self):
        self.url = ""
        self.counts = Counter()
        self.logins = Counter()
        #: The requests that came with another account's token or cookie, or without their own.
        self.mix_ups = []
        #: What was sent to /echo.
        self.seen = []
        self._owners = {}

    def app(self):
        return Starlette(
            routes=[
                Route("/login", self._login, methods=["POST"]),
                Route("/items", self._items),
                Route("/orders", self._order, methods=["POST"]),
                Route("/moved", lambda _: RedirectResponse("/echo/after", 302)),
                Route("/echo/{rest:path}", self._echo, methods=["GET", "POST", "PUT"]),
            ]
        )

    async def _login(self, request):
        self.counts["login"] += 1
        account = await request.json()
        if account["password"] != password_of(account["name"]):
            return JSONResponse({"error": "wrong password"}, 401)
        self.logins[account["name"]] += 1
        token, cookie = secrets.token_hex(8), secrets.token_hex(8)
        self._owners[token] = self._owners[cookie] = account["name"]
        response = JSONResponse({"token": token})
        response.set_cookie("session", cookie)
        return response

    async def _items(self, request):
        self.counts["browse"] += 1
        if self._is_own(request, request.cookies.get("session")):
            return JSONResponse({"items": [{"id": 1}, {"id": 2}, {"id": 3}]})
        return JSONResponse({}, 403)

    async def _order(self, request):
        self.counts["pay"] += 1
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_own(request, request.cookies.get("session"), token):
            return JSONResponse({"id": self.counts["pay"]}, 201)
        return JSONResponse({}, 403)

    async def _echo(self, request):
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        target = request.scope["raw_path"].decode(), request.url.query
        self.seen.append((request.method, *target, headers, await request.body()))
        status = int(request.query_params.get("status", 200))
        return JSONResponse({"count": len(self.seen)}, status)

    def _is_own(self, request, *proofs):
        account = request.headers.get("x-account")
        owners = {self._owners.get(proof) for proof in proofs}
        if owners != {account}:
            self.mix_ups.append((account, owners))
        return owners == {account}


def password_of(name):
    """It has a quote and a backslash, which break JSON that is not escaped."""
    return f'5" \\{name}'


@contextmanager
def serving(app, ws="none", ip="127.0.0.1"):
    """Serves an ASGI application in a thread, and gives its URL."""
    with socket.create_server((ip, 0), backlog=2048) as listener:
        config = uvicorn.Config(app, log_config=None, lifespan="off", ws=ws, timeout_keep_alive=60)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            yield f"http://{ip}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def open_shop():
    shop = Shop()
    with serving(shop.app()) as shop.url:
        yield shop


def shopping(url, accounts, **more):
    """A journey through the shop. `accounts` is its table."""
    named = {"X-Account": "{{account.name}}"}
    login = {"name": "{{account.name}}", "password": "{{account.password}}"}
    bearer = {"scheme": "bearer", "token": "{{token}}"}
    order = {"method": "POST", "url": f"{url}/orders", "headers": named, "auth": bearer}
    browse = {"id": "browse", "type": "http", "request": {"url": f"{url}/items", "headers": named}}
    pay = [
        {"id": "pay", "type": "http", "request": order},
        {"type": "assert_status", "status": 201},
    ]
    return {
        "id": "shop",
        "type": "journey",
        "data": {"account": accounts | {"order": "per_user"}},
        "setup": [
            {
                "id": "login",
                "type": "http",
                "request": {"method": "POST", "url": f"{url}/login", "body": login},
            },
            {"type": "extract", "from": "json", "expr": "$.token", "variable": "token"},
        ],
        "steps": [browse, {"type": "choose", "options": [{"steps": pay}, {}]}],
        **more,
    }
