import threading

from tests.engines import PATIENCE_S
from tests.workers.protocols.calls import request
from tests.workers.protocols.servers import http_server


def test_sends_are_answered_side_by_side_and_share_no_cookies(engine):
    together = threading.Barrier(4, timeout=PATIENCE_S)

    def answer(seen):
        together.wait()
        return 200, {"Set-Cookie": "a=1"}, seen.path + seen.headers.get("Cookie", "")

    with http_server(answer) as server:
        for _ in range(2):
            sends = [engine.submit(request(f"{server.url}/{number}")) for number in range(4)]
            assert [each.result().body for each in sends] == ["/0", "/1", "/2", "/3"]
