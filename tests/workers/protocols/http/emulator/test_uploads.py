import psutil

from signallab.commands.emulators import EmulatorWatch
from tests.engines import PATIENCE_S, Events, eventually
from tests.workers.emulators.emulated import Emulated, route
from tests.workers.protocols.http.emulator.asking import ask
from tests.workers.protocols.http.emulator.test_server import in_this_process
from workers.protocols.http.emulator import server


def test_uploads_of_32_mib_are_answered_and_their_exchanges_stay_small(engine):
    ends_well = {"on": "body", "op": "contains", "value": "end"}
    emulator = Emulated(engine, "http", routes=[route("PUT /", ends_well, body="stored")])
    worker, body = psutil.Process(emulator.job.pid), b"end".rjust(32 * 2**20)
    assert ask(emulator, "/", "PUT", body).text == "stored"
    before = worker.memory_info().rss
    assert [ask(emulator, "/", "PUT", body).text for _ in range(6)] == ["stored"] * 6
    assert {len(each.data["body"]) for each in emulator.read().exchanges} == {2**16}
    assert worker.memory_info().rss - before < 3 * len(body)


def test_uploads_under_way_share_a_limit_and_give_their_room_back(monkeypatch):
    monkeypatch.setattr(server, "MAX_UPLOADING", 2**20)
    head = b"PUT / HTTP/1.1\r\nContent-Length: 900000\r\n\r\n"

    def scenario(emulator):
        with emulator.connect() as first, emulator.connect() as second:
            for each in (first, second):
                each.sendall(head + bytes(800_000))
            eventually(lambda: emulator.errors() == ["emulator.uploads_full"])
        eventually(lambda: "emulator.request_unfinished" in emulator.errors())
        with emulator.connect() as later:
            for _ in range(3):
                later.sendall(head + bytes(900_000))
                assert later.recv(999).startswith(b"HTTP/1.1 200")

    in_this_process(scenario, {})


def test_a_wait_sees_an_upload_that_is_larger_than_its_batches(engine):
    emulator, batches = Emulated(engine, "http"), Events()
    watching = engine.submit(EmulatorWatch(emulator.job.id), batches.put)
    batches.wait_for(items=[])
    ask(emulator, "/up", "PUT", bytes(9 * 2**20))
    assert [each.request["path"] for each in batches.get(timeout=PATIENCE_S).items] == ["/up"]
    watching.cancel()
