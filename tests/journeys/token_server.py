"""A FastAPI application behind OAuth2, whose JSON Web Tokens expire. It counts requests."""

import asyncio
import secrets
import time
from collections import Counter
from contextlib import contextmanager
from typing import Annotated
from urllib.parse import unquote_plus

import jwt
from fastapi import Depends, FastAPI, Form, HTTPException, Request
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBasic, HTTPBasicCredentials, OAuth2PasswordBearer

from tests.shop import serving

CLIENT_SECRET = "s3cret: a+b/c&d"


class Api:
    def __init__(self, life_s):
        self.url = ""
        self.life_s = life_s
        self.key = secrets.token_hex(32)
        #: Token requests by grant, and the other requests by status.
        self.grants, self.statuses = Counter(), Counter()
        self.forms, self.issued, self.mix_ups = [], [], []
        #: Each may be used once.
        self.refresh_tokens = {}
        self.is_issuing = True
        self.token_takes_s = 0

    def auth(self, **more):
        client = {"client_id": "shop", "client_secret": CLIENT_SECRET}
        return {"scheme": "oauth2", "token_url": f"{self.url}/token", **client, **more}

    def get(self, path="/me", auth=None, **more):
        request = {"url": self.url + path, "auth": auth or self.auth()}
        return {"type": "http", "request": request, **more}

    def app(self):
        app = FastAPI()

        async def owner(token: Annotated[str, Depends(OAuth2PasswordBearer("token"))]):
            try:
                return jwt.decode(token, self.key, ["HS256"])["sub"]
            except jwt.InvalidTokenError:
                self.statuses[401] += 1
                raise HTTPException(401) from None

        @app.post("/token")
        async def token(
            request: Request,
            grant_type: Annotated[str, Form()],
            basic: Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))],
        ):
            form = dict(await request.form())
            self.grants[grant_type] += 1
            self.forms.append(form)
            secret = unquote_plus(basic.password) if basic else form.get("client_secret")
            await asyncio.sleep(self.token_takes_s)
            if not self.is_issuing:
                raise HTTPException(503)
            if secret != CLIENT_SECRET:
                return JSONResponse({"error": "invalid_client"}, 401)
            return self._grant(grant_type, form)

        @app.get("/me")
        async def me(name: Annotated[str, Depends(owner)], expect: str = ""):
            self.statuses[200] += 1
            self.mix_ups += [(name, expect)] if expect not in ("", name) else []
            return {"name": name}

        @app.get("/revoke")
        async def revoke(_: Annotated[str, Depends(owner)], refresh_too: bool = False):
            self.statuses[200] += 1
            self.key = secrets.token_hex(32)
            if refresh_too:
                self.refresh_tokens.clear()

        @app.get("/echo/{status}")
        async def echo(request: Request, status: int):
            self.statuses[status] += 1
            return JSONResponse([request.headers.get("authorization", "")[7:]], status)

        @app.post("/nothing")
        async def nothing():
            return {}

        @app.get("/moved")
        async def moved(to: str):
            return RedirectResponse(to)

        return app

    def _grant(self, grant_type, form):
        name = "shop"
        if grant_type == "password":
            name = form["username"] if form["password"] == f"pw-{form['username']}" else None
        elif grant_type == "refresh_token":
            name = self.refresh_tokens.pop(form["refresh_token"], None)
        if name is None:
            return JSONResponse({"error": "invalid_grant"}, 400)
        claims = {"sub": name, "exp": int(time.time() + self.life_s), "jti": secrets.token_hex(4)}
        answer = {"access_token": jwt.encode(claims, self.key), "expires_in": self.life_s}
        if grant_type != "client_credentials":
            answer["refresh_token"] = secrets.token_hex(12)
            self.refresh_tokens[answer["refresh_token"]] = name
        self.issued += [answer["access_token"], *filter(None, [answer.get("refresh_token")])]
        return answer | {"token_type": "bearer"}


@contextmanager
def open_api(life_s=3600, ip="127.0.0.1"):
    api = Api(life_s)
    with serving(api.app(), ip=ip) as api.url:
        yield api
