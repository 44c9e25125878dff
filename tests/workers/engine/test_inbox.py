import asyncio
import time

import pytest

from signallab.errors import LabError
from signallab.problems import problem
from signallab.runtime.tasks import Tasks
from workers.engine.inbox import MAX_MESSAGES, Inbox, Received, payload_test

ANY = payload_test("any", "")


def filled(*payloads):
    inbox = Inbox("here")
    for data in payloads:
        inbox.put(Received("peer", data))
    return inbox


def take(inbox, test=ANY, since=0):
    try:
        return asyncio.run(inbox.take(test, since, 1))["text"]
    except LabError as error:
        return error.problem


def test_a_wait_consumes_the_first_match_and_leaves_the_rest():
    inbox = filled(b"a1", b"b1", b"b2")
    assert take(inbox, payload_test("contains", "b")) == "b1"
    assert [take(inbox), take(inbox), take(inbox).code] == ["a1", "b2", "wait.timeout"]


def test_what_came_before_the_action_neither_matches_nor_counts():
    inbox = filled(b"yes, early")
    since = time.perf_counter()
    inbox.put(Received("peer", b"no"))
    assert take(inbox, payload_test("contains", "yes"), since).params["count"] == 1


@pytest.mark.parametrize(("size", "count", "dropped"), [(1, MAX_MESSAGES + 5, 5), (2**24, 6, 2)])
def test_the_oldest_go_when_it_is_full_and_are_counted(size, count, dropped):
    inbox = filled(b"first", *[bytes(size)] * (count - 1))
    facts = take(inbox, payload_test("contains", "first")).params
    assert (facts["dropped"], facts["count"]) == (dropped, count - dropped)


def test_waits_under_way_each_get_their_own_message_even_in_a_flood():
    async def scene():
        inbox, wanted = Inbox("here"), payload_test("contains", "yes")
        async with Tasks() as tasks:
            waits = [tasks.start("wait", inbox.take(wanted, 0, 60_000)) for _ in range(2)]
            await asyncio.sleep(0)
            for data in (b"yes 1", b"yes 2", *[b"no"] * 2 * MAX_MESSAGES):
                inbox.put(Received("peer", data))
            return [(await wait)["text"] for wait in waits]

    assert asyncio.run(scene()) == ["yes 1", "yes 2"]


def test_an_ended_inbox_gives_what_it_kept_and_then_its_reason():
    inbox = filled(b"last words")
    inbox.end(problem("ws.closed"))
    assert [take(inbox), take(inbox).code] == ["last words", "ws.closed"]
