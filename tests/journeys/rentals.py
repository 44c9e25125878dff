"""A server that rents out rooms, and knows which have not been given back."""

import asyncio
import threading
from collections import Counter
from contextlib import contextmanager
from time import perf_counter

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.shop import serving


class Rentals:
    def __init__(self):
        self.url = ""
        self.counts = Counter()
        self.taken = set()
        #: The time, user and cookie of each request to /use.
        self.uses = []
        #: While this is clear, a room is taken at once, but the answer is held back.
        self.may_answer = threading.Event()
        self.may_answer.set()

    def app(self):
        return Starlette(
            routes=[
                Route("/rooms", self._take, methods=["POST"]),
                Route("/rooms/{room:int}", self._give_back, methods=["DELETE"]),
                Route("/use/{status:int}", self._use),
            ]
        )

    async def _take(self, _):
        self.counts["take"] += 1
        room = self.counts["take"]
        self.taken.add(room)
        while not self.may_answer.is_set():
            await asyncio.sleep(0.01)
        response = JSONResponse({"room": room})
        response.set_cookie("room", str(room))
        return response

    async def _give_back(self, request):
        self.counts["give_back"] += 1
        room = request.path_params["room"]
        status = 200 if room in self.taken else 404
        self.taken.discard(room)
        return JSONResponse({}, status)

    async def _use(self, request):
        self.counts[request.query_params["step"]] += 1
        self.uses.append(
            (perf_counter(), request.query_params["step"], request.cookies.get("room"))
        )
        return JSONResponse({"fine": True}, request.path_params["status"])

    def use(self, step="use", status=200, **more):
        url = f"{self.url}/use/{status}?step={step}"
        return {"id": step, "type": "http", "request": {"url": url}, **more}

    def journey(self, *steps, **more):
        take = {"method": "POST", "url": f"{self.url}/rooms"}
        give_back = {"method": "DELETE", "url": f"{self.url}/rooms/{{{{room}}}}"}
        setup = [
            {"id": "take", "type": "http", "request": take},
            {"type": "extract", "from": "json", "expr": "$.room", "variable": "room"},
        ]
        teardown = [{"id": "give_back", "type": "http", "request": give_back}]
        return journey(*steps, setup=setup, teardown=teardown) | more


@contextmanager
def open_rentals():
    rentals = Rentals()
    with serving(rentals.app()) as rentals.url:
        try:
            yield rentals
        finally:
            rentals.may_answer.set()


def journey(*steps, **more):
    return {"id": "app", "type": "journey", "steps": list(steps), **more}


def users(number, duration_ms=60_000, **more):
    return {"profile": {"shape": "users", "users": number, "duration_ms": duration_ms}, **more}


def sent_by_step(load):
    return {each.step: each.sent for each in load.steps if each.sent}
