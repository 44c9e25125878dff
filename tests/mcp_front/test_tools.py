"""Every tool end to end, with a private engine and through a lab host."""

import base64
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

from websockets.sync.server import serve

from tests.engines import document, edges, eventually, fixed_port

LONG = document({"type": "delay", "ms": 60_000})


def api(lab, **response):
    routes = [{"path": "/*", "responses": [{"status": 200, "body": "ok", **response}]}]
    emulator = {"protocol": "http", "routes": routes}
    return lab.call("start_emulator", emulator=emulator, bind="127.0.0.1:0")


def test_the_guide_and_the_templates_lead_to_a_run(lab):
    guide = lab.call("describe_nodes")
    assert set(guide) == {"document", "nodes", "templates", "load", "emulators"}
    assert all("fields" in node for node in guide["nodes"])
    # Programs read the structured half. The text, which costs a model tokens, is the index.
    index = lab.call("describe_nodes", topic="index")
    assert json.loads(guide.text) == json.loads(index.text) == index
    assert [node["type"] for node in index["nodes"]] == [node["type"] for node in guide["nodes"]]
    assert [node["type"] for node in lab.call("describe_nodes", topic="log")["nodes"]] == ["log"]
    assert "empty" in [each["name"] for each in lab.call("list_templates")["templates"]]
    empty = lab.call("get_template", name="empty")["document"]
    assert lab.call("validate_experiment", document=empty)["valid"] is True
    run = lab.call("run_experiment", template="empty", seed=7)
    assert (run["outcome"], run["seed"], run["error"]) == ("passed", 7, None)
    assert [step["node"] for step in run["steps"]] == ["start", "end"]
    assert run["name"] in run.text
    assert lab.call("list_runs", limit=1)["runs"][0]["name"] == run["name"]
    assert lab.call("get_run", name=run["name"])["steps"] == run["steps"]


def test_a_document_may_be_an_object_a_json_string_or_a_file(lab, tmp_path):
    given = document({"type": "log", "message": "{{n}} {{on}}"}, params={"n": "", "on": ""})
    (tmp_path / "a.json").write_text(json.dumps(given))
    for source in (
        {"document": given},
        {"document": json.dumps(given)},
        {"file": str(tmp_path / "a.json"), "template": ""},
    ):
        run = lab.call("run_experiment", **source, params='{"n": 5, "on": true}')
        assert run["steps"][1]["text"] == "5 true"


def test_each_half_has_the_verdict_the_reason_and_the_warnings(lab, closed_port):
    request = {"url": f"http://127.0.0.1:{closed_port}/"}
    run = lab.call(
        "run_experiment", document=document({"type": "http", "request": request, "z": 1})
    )
    assert (run["outcome"], run["error"]["code"]) == ("failed", "transport.refused")
    (warning,) = run["warnings"]
    for part in ("failed", run["error"]["message"], warning["message"]):
        assert part in run.text


def test_an_invalid_document_gives_every_problem(lab):
    wrong = document({"type": "delay", "ms": -1}, {"type": "htp"})
    result = lab.fail("validate_experiment", document=wrong)
    assert result["exit_code"] == 2
    assert [each["node"] for each in result["problems"]] == ["delay", "htp"]
    assert result["error"]["field"] == {"key": "ms"}
    assert "Did you mean “http”" in result.text


def test_every_step_event_is_progress(lab):
    number = lab.begin("run_experiment", document=document({"type": "log", "message": "hi"}))
    lab.result(number)
    of_all_calls = [each["params"] for each in lab.unclaimed() if "params" in each]
    notes = [note for note in of_all_calls if note.get("progressToken") == number]
    assert [note["progress"] for note in notes] == list(range(1, len(notes) + 1))
    assert {"log: running", "log: passed – hi"} <= {note["message"] for note in notes}


def test_cancelling_stops_the_run_and_other_calls_go_on(lab):
    number = lab.begin("run_experiment", document=LONG)
    lab.progress(number, "delay: running")
    (job,) = lab.call("list_jobs")["jobs"]
    lab.notify("notifications/cancelled", requestId=number)
    eventually(lambda: not lab.call("list_jobs")["jobs"])
    assert lab.call("job_logs", id=job["id"])["state"] == "stopped"
    assert all(each.get("id") != number for each in lab.unclaimed())


def test_a_background_run_is_followed_and_stopped(lab):
    begun = lab.call("run_experiment", document=LONG, background=True, timeout=3600)
    job_id = begun["job_id"]
    assert begun["outcome"] == "running"
    assert "get_run" in begun.text and "get_run" in begun["next"]
    assert lab.call("get_run", job_id=job_id, wait_seconds=0.05)["outcome"] == "running"
    assert lab.call("stop_job", id=job_id) == {"stopped": True}
    assert lab.call("get_run", job_id=job_id)["outcome"] == "stopped"
    assert lab.call("stop_job", id=job_id)["stopped"] is False


def test_a_loop_of_1000_passes_is_folded_and_can_be_paged(lab):
    loop = document(
        {"type": "start"},
        {"type": "loop", "max": 1000},
        {"type": "log", "message": "pass {{counter}}"},
        {"type": "end"},
        edges=edges("start>loop", "loop:body>log>loop", "loop:done>end"),
    )
    run = lab.call("run_experiment", document=loop)
    assert run["outcome"] == "passed"
    assert [run["steps"][at]["node"] for at in (0, -1)] == ["start", "end"]
    assert "items of steps" in run["folded"] and "from_step" in run["folded"]
    assert "from_step" in run.text
    logged, page = [], {"next_step": 1}
    while "next_step" in page:
        page = lab.call("get_run", name=run["name"], from_step=page["next_step"])
        assert "folded" not in page
        logged += [step["text"] for step in page["steps"] if step["node"] == "log"]
    assert logged == [f"pass {number}" for number in range(1, 1001)]


def test_a_megabyte_response_is_cut_and_says_so(lab, tmp_path):
    (tmp_path / "big").write_text("é" * 2**19)
    (tmp_path / "controls").write_bytes(b"\1" * 2**20)
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(
            target=lambda: [server.handle_request() for _ in "ab"], daemon=True
        ).start()
        big, controls = (
            lab.call("send_http", method="get", url=f"http://127.0.0.1:{server.server_port}/{name}")
            for name in ("big", "controls")
        )
    assert (big["status"], big["body_bytes"], big["body"]) == (200, 2**20, "é" * 8192)
    assert big["warnings"][0]["message"] in big.text
    assert "characters of body" in controls["folded"]


def test_an_emulator_is_started_used_read_and_taken_down(lab):
    started = api(lab, body="{{request.headers.x-who}}")
    job_id, url = started["job_id"], f"{started['url']}/a"
    answer = lab.call("send_http", method="POST", url=url, headers='{"X-Who": "me"}', body={"a": 1})
    assert (answer["status"], answer["body"]) == (200, "me")
    down = lab.call("set_emulator_down", job_id=job_id, down=True)
    assert down == {"job_id": job_id, "down": True, "fault": "unavailable"}
    assert lab.call("send_http", url=url)["status"] == 503
    first = lab.call("emulator_exchanges", job_id=job_id, limit=1)
    assert (first["counts"]["total"], first["more"]) == (2, True)
    assert "“after”: 1 for the next ones, or 1 for the newest" in first.text
    assert lab.call("emulator_exchanges", job_id=job_id, after=1)["exchanges"][0]["down"] is True
    lab.call("stop_job", job_id=job_id)
    assert f"\n{job_id} emulator “http”: stopped" in lab.call("list_jobs").text
    left = lab.call("emulator_exchanges", id=job_id)
    assert (left["ended"], len(left["exchanges"])) == (True, 2)
    gone = lab.fail("set_emulator_down", id=job_id, down=False)["error"]
    assert (gone["code"], gone["params"]["job_id"]) == ("emulator.not_running", job_id)
    refused = lab.fail("send_http", method="GET", url=url)
    assert (refused["error"]["code"], refused["exit_code"]) == ("transport.refused", 1)


def test_a_library_emulator_is_started_by_name(lab):
    listed = lab.call("list_emulators")
    assert listed["warnings"][0]["code"] == "library.starter"
    broker = next(each for each in listed["emulators"] if each["emulator"]["protocol"] == "mqtt")
    started = lab.call("start_emulator", name=broker["id"], bind="127.0.0.1:0")
    sent = lab.call("send_mqtt", broker=started["local"], topic="a/b", payload="on", qos=1)
    assert sent["sent"] is True and "a/b" in sent["summary"]


def test_datagrams_arrive_as_they_were_given(lab, udp):
    receiver, target = udp
    assert lab.call("send_udp", target=target, hex="de ad")["result"]["bytes"] == 2
    assert receiver.recv(100) == b"\xde\xad"
    literal = lab.call("send_udp", target=target, text="{{uuid}}")
    assert literal["warnings"][0]["code"] == "mcp.no_templates"
    assert receiver.recv(100) == b"{{uuid}}"
    args = [1, 2**40, 0.5, "s", True, None, {"type": "double", "value": 1}]
    sent = lab.call("send_osc", target=target, address="/a", args=json.dumps(args))
    data = receiver.recv(100)
    assert sent == {"sent": True, "bytes": len(data)}
    assert data.startswith(b"/a\0\0,ihfsTNd\0")


def test_a_signal_is_read_here_and_fired(lab, udp, tmp_path):
    receiver, target = udp
    body = {"transport": "udp", "target": target, "payload": {"kind": "text", "text": "go"}}
    library = tmp_path / "signals.json"
    library.write_text(json.dumps({"signals": [{"id": "s1", "name": "Go", "body": body}]}))
    (listed,) = lab.call("list_signals", library=str(library))["signals"]
    assert (listed["id"], listed["transport"]) == ("s1", "udp")
    assert lab.call("fire_signal", signal="GO", library=str(library))["fired"] == "s1"
    assert receiver.recv(100) == b"go"
    library.write_text("{\n,")
    assert lab.fail("list_signals", library=str(library))["error"]["code"] == "signals.json_invalid"


def test_a_websocket_exchange(lab):
    def echo(connection):
        for message in connection:
            connection.send("hello")
            connection.send(message)

    with serve(echo, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        result = lab.call("send_ws", url=url, text='{"a": 1}', expect='"a"', timeout_ms=30_000)
        assert result["reply"]["json"] == {"a": 1}
        assert lab.call("send_ws", url=url)["reply"] is None


def test_a_relay_is_started_changed_and_read(lab, udp):
    receiver, target = udp
    relay = lab.call("start_relay", listen="127.0.0.1:0", target=target, profile="lan")
    lab.call("send_udp", target=relay["local"], text="through")
    assert receiver.recv(100) == b"through"
    changed = lab.call("set_relay", job_id=relay["job_id"], profile={"name": "wifi"})
    assert changed["warnings"][0]["code"] == "impair.name_only"
    assert len(lab.call("set_relay", job_id=relay["job_id"])["phases"]) == 2


def test_listen_collects_datagrams(embedded):
    bind = f"127.0.0.1:{fixed_port()}"
    number = embedded.begin("listen", bind=bind, seconds=60, max=2)
    embedded.progress(number)
    embedded.call("send_osc", target=bind, address="/a", args=[1])
    embedded.call("send_udp", target=bind, text="plain")
    osc, plain = embedded.result(number)["received"]
    assert osc["osc"] == [{"address": "/a", "args": [{"type": "int", "value": 1}]}]
    assert plain["text"] == "plain"


def test_cancelling_ends_a_listener(embedded):
    number = embedded.begin("listen", bind="127.0.0.1:0", seconds=60)
    embedded.progress(number)
    embedded.notify("notifications/cancelled", requestId=number)
    eventually(lambda: not embedded.call("list_jobs")["jobs"])


def test_listen_is_refused_on_a_lab_host(remote):
    assert remote.fail("listen", bind="127.0.0.1:0")["error"]["code"] == "listen.remote"


def test_loads_are_run_charted_and_compared(lab):
    url = api(lab)["url"]
    before = lab.call("run_load", url=url, rate=100, seconds=0.3, thresholds=["error_rate<=0"])
    after = lab.call("run_load", url=url, max=True, seconds=0.1, thresholds=["p50_ms<0"])
    (load,) = (step["load"] for step in before["steps"] if step["node_id"] == "load")
    assert load["planned"] == load["sent"] + load["missed"] == 30
    assert '"p95_ms"' in before.text
    assert (after["outcome"], after["error"]["code"]) == ("failed", "load.threshold")
    (step,) = lab.call("compare_runs", a=[before["name"]], b=after["name"])["steps"]
    assert step["sent"][0] == load["sent"]
    image = lab.call("get_run", name=before["name"], chart=True).content[1]
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG")


def test_a_capacity_search(lab):
    found = lab.call(
        "find_capacity",
        url=api(lab)["url"],
        max_rate=20,
        trial_seconds=0.1,
        thresholds=[{"metric": "p95_ms", "op": "lt", "value": 5000}],
    )
    assert {"capacity_rps", "limited_by", "name"} <= set(found)
    assert found["trials"] and found["capacity_rps"] <= 20
    assert "capacity_rps" in found.text


def test_the_load_demo_has_three_processes(lab):
    number = lab.begin("run_experiment", template="load-demo")
    lab.progress(number, "load: under load")
    jobs = {job["kind"]: job for job in lab.call("list_jobs")["jobs"]}
    assert set(jobs) == {"experiment", "emulator", "load"}
    assert len({job["pid"] for job in jobs.values()}) == 3
    assert jobs["emulator"]["parent"] == jobs["experiment"]["id"]
    lab.call("stop_job", id=jobs["experiment"]["id"])
    assert lab.result(number)["outcome"] == "stopped"
