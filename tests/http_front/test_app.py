import json
import os
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus

from bench.peers import program
from http_front.bodies import MAX_BODY
from signallab.commands.jobs import JobsList
from signallab.version import __version__
from tests.engines import PATIENCE_S, document, eventually
from tests.hosts import EMULATOR, LONG, QUICK, load_on

JSON = {"Content-Type": "application/json"}
NDJSON = {"Accept": "application/x-ndjson"}


def refusal(response):
    assert response.json()["message"] != response.json()["code"]
    return response.status_code, response.json()["code"]


def invoke(api, command, **arguments):
    response = api.post(f"/api/invoke/{command}", json=arguments)
    assert response.status_code == 200, response.text
    return response.json()


def test_health_needs_no_token(api):
    response = api.get("/api/health", headers={"Authorization": ""})
    assert response.json() == {"status": "ok", "version": __version__, "auth": True}


@pytest.mark.parametrize("path", ["/api/openapi.json", "/metrics", "/api/files", "/nowhere"])
@pytest.mark.parametrize("given", [None, "Bearer not-the-token-of-this-lab-host"])
def test_everything_else_needs_the_token(api, path, given):
    request = api.build_request("GET", path, headers={"Authorization": given or ""})
    if not given:
        del request.headers["Authorization"]
    response = api.send(request)
    assert refusal(response) == (401, "auth.required")
    assert response.headers["WWW-Authenticate"] == "Bearer"


def test_a_foreign_host_or_origin_starts_nothing(api):
    def start(**headers):
        return api.post("/api/invoke/experiment_start", json={"document": LONG}, headers=headers)

    assert refusal(start(Host="other.test")) == (403, "auth.host")
    assert refusal(start(Origin="http://other.test")) == (403, "auth.origin")
    assert invoke(api, "jobs_list") == []
    assert start(Host="lab.test", Origin="http://lab.test").json()["kind"] == "experiment"


def test_an_upgrade_is_checked_like_a_post(host):
    for options, status, code in [
        ({"additional_headers": {}}, 401, "auth.required"),
        ({"origin": "http://other.test"}, 403, "auth.origin"),
    ]:
        with pytest.raises(InvalidStatus) as refused:
            host.events(**options)
        response = refused.value.response
        assert (response.status_code, json.loads(response.body)["code"]) == (status, code)
    assert "ASGI" not in host.log


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        (b"{}", {"Content-Type": "text/plain"}, (415, "command.json_required")),
        (b"{}", {}, (415, "command.json_required")),
        (b'{"id": ', JSON, (400, "file.json_invalid")),
        (b'{"id": "\xff"}', JSON, (400, "file.encoding")),
        (b"[" * 5000 + b"]" * 5000, JSON, (400, "file.too_deep")),
        (b'{"\\ud800": 1, "\\ud800": 2}', JSON, (400, "file.key_repeated")),
        (b"[]", JSON, (422, "command.args_invalid")),
        (b"{}", JSON, (422, "command.args_invalid")),
        (b'{"id": "seven"}', JSON, (422, "command.args_invalid")),
        (b'{"id": 7, "command": "job_stop"}', JSON, (422, "command.args_invalid")),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_body_is_refused(api, body, headers, expected):
    assert refusal(api.post("/api/invoke/job_stop", content=body, headers=headers)) == expected


def test_a_body_may_have_24_mib_and_no_more(api):
    def post(content):
        return api.post("/api/invoke/jobs_list", content=content, headers=JSON)

    fitting = b"{}".ljust(MAX_BODY)
    assert post(fitting).json() == []
    assert refusal(post(fitting + b" ")) == (413, "command.too_large")
    assert refusal(post(iter([fitting, b" "]))) == (413, "command.too_large")


def test_unknown_paths_and_commands(api):
    assert refusal(api.get("/api/nothing")) == (404, "api.not_found")
    assert refusal(api.get("/api/files/")) == (404, "api.not_found")
    assert refusal(api.get("/api/run")) == (405, "api.not_found")
    for name in ("jobs_lists", "walk", "listen", "experiment_run"):
        assert refusal(api.post(f"/api/invoke/{name}", json={})) == (422, "command.unknown")


def test_arguments_are_camel_case_and_strict_at_the_top_only(api):
    job = invoke(api, "emulator_start", emulator=EMULATOR | {"note": "kept by an editor"})
    assert {"name", "protocol", "local"} <= job["params"].keys()
    assert invoke(api, "emulator_down", jobId=job["id"], down=True) is None
    wrong = api.post("/api/invoke/emulator_down", json={"job_id": job["id"], "down": True})
    assert refusal(wrong) == (422, "command.args_invalid")
    assert wrong.json()["params"] == {"nearest": "jobId"}
    assert [invoke(api, "job_stop", id=job["id"]) for _ in range(2)] == [True, False]


def test_too_many_jobs_are_refused_until_one_ends(api):
    jobs = [invoke(api, "experiment_start", document=LONG) for _ in range(4)]
    assert refusal(api.post("/api/run", json={"document": QUICK})) == (422, "job.too_many")
    invoke(api, "job_stop", id=jobs[0]["id"])
    assert api.post("/api/run", json={"document": QUICK}).json()["outcome"] == "passed"


def test_a_job_start_is_logged_with_the_real_address(api, host):
    forged = {"X-Forwarded-For": "192.0.2.1"}
    started = api.post("/api/invoke/experiment_start", json={"document": LONG}, headers=forged)
    ran = api.post("/api/run", json={"document": QUICK})
    for number in (started.json()["id"], ran.json()["job_id"]):
        assert f"Job {number} started by 127.0.0.1 (" in host.log
    assert host.token not in host.log


def test_curl_runs_a_template(host):
    command = [program("curl"), "-sS", "--noproxy", "*", f"{host.url}/api/run"]
    command += ["--oauth2-bearer", host.token, "--json", '{"template": "empty", "seed": 7}']
    result = json.loads(subprocess.check_output(command, timeout=PATIENCE_S))
    assert (result["outcome"], result["seed"], result["overridden"]) == ("passed", 7, False)
    assert {"job_id", "experiment", "profile", "params", "started_ms", "steps"} <= result.keys()
    assert not {"error", "report_error", "emulators"} & result.keys()


def test_a_run_streams_lines_or_is_refused_with_every_problem(api):
    response = api.post("/api/run", json={"document": QUICK}, headers=NDJSON)
    first, *steps, last = map(json.loads, response.content.splitlines())
    assert (first["type"], last["type"], last["outcome"]) == ("started", "ended", "passed")
    assert steps == last["steps"] != []
    broken = document({"type": "delay", "ms": -1}, {"type": "delya"})
    refused = api.post("/api/run", json={"document": broken}, headers=NDJSON)
    assert (refused.status_code, len(refused.json()["problems"])) == (422, 2)
    assert refusal(api.post("/api/run", json={})) == (422, "command.one_of")


def test_a_run_outlives_its_client_and_every_client_sees_it(api, remote):
    with api.stream("POST", "/api/run", json={"document": LONG}, headers=NDJSON) as response:
        number = json.loads(next(response.iter_lines()))["job_id"]
    assert api.post("/api/run", json={"document": QUICK}).json()["outcome"] == "passed"
    assert [job.id for job in remote.call(JobsList())] == [number]


def test_the_websocket_tells_of_steps_and_ends(api, host):
    with host.events() as socket:
        result = api.post("/api/run", json={"document": QUICK}).json()
        heard = {}
        while "experiment://ended" not in heard:
            message = json.loads(socket.recv(PATIENCE_S))
            if message["payload"]["job_id"] == result["job_id"]:
                heard.setdefault(message["event"], []).append(message["payload"])
    assert [{"type": "step", **step} for step in heard["experiment://step"]] == result["steps"]
    assert heard["job://ended"] == [
        {"job_id": result["job_id"], "kind": "experiment", "error": None}
    ]
    assert heard["experiment://ended"][0]["report_path"] == result["report_path"]


def test_files_gives_reports_and_nothing_else(api, host):
    report = Path(api.post("/api/run", json={"document": QUICK}).json()["report_path"])
    for path in (report, f"runs/{report.name}"):
        assert api.get("/api/files", params={"path": str(path)}).content == report.read_bytes()
    outside = host.data_dir.parent / "outside.json"
    made = [outside, host.data_dir / "token", host.data_dir / "signals.json"]
    for path, text in zip(made, ("{}", host.token, "{}"), strict=True):
        path.write_text(text)
    made += [report.with_name(f"{name}.json") for name in ("out", "token", "pipe", "loop")]
    made[3].symlink_to(outside)
    made[4].hardlink_to(made[1])
    os.mkfifo(made[5])
    made[6].symlink_to(made[6])
    for path in (*made, host.token_file, "token", "../outside.json", "runs", "", "\0", "x" * 5000):
        response = api.get("/api/files", params={"path": str(path)})
        assert refusal(response) == (404, "file.not_found"), path
    for path in made:
        path.unlink()


def test_metrics_count_jobs_crashes_and_a_running_load(api):
    def samples():
        families = text_string_to_metric_families(api.get("/metrics").text)
        return {
            (sample.name, sample.labels.get("kind") or sample.labels.get("le")): sample
            for family in families
            for sample in family.samples
            if sample.labels.get("experiment", name) == name  # Earlier tests' loads are kept.
        }

    def under_load():
        seen = samples()
        ok = seen.get(("signallab_load_ok_total", None))
        return ok and ok.value and seen

    name = 'A "quoted"\nname'
    crashes = samples()["signallab_job_crashes_total", None].value
    emulator = invoke(api, "emulator_start", emulator=EMULATOR)
    run = invoke(api, "experiment_start", document=load_on(emulator["params"]["local"], name))
    seen = eventually(under_load)
    assert seen["signallab_jobs", "emulator"].value == 1
    answered = seen["signallab_load_ok_total", None]
    assert answered.labels == {"job_id": str(run["id"]), "experiment": name, "node": "http"}
    buckets = [each.value for (key, _), each in seen.items() if key.endswith("_bucket")]
    assert buckets == sorted(buckets)
    assert seen["signallab_load_latency_seconds_bucket", "10.0"].value == answered.value
    eventually(lambda: ("signallab_load_in_flight", None) in samples())
    os.kill(emulator["pid"], 9)
    eventually(lambda: samples()["signallab_job_crashes_total", None].value == crashes + 1)
    invoke(api, "job_stop", id=run["id"])
    steps = invoke(api, "run_get", jobId=run["id"])["steps"]
    load = next(step["load"] for step in reversed(steps) if "load" in step)
    families = text_string_to_metric_families(api.get("/metrics").text)
    (kept,) = (each.samples for each in families if each.name == "signallab_load_requests")
    of_run = (each for each in kept if each.labels["job_id"] == str(run["id"]))
    assert {each.labels["status"]: each.value for each in of_run} == load["statuses"]
    assert samples()["signallab_load_failed_total", None].value == load["failed"]
    assert ("signallab_load_in_flight", None) not in samples()


def test_a_client_names_no_file_of_requests(api, tmp_path):
    body = {"template": "empty", "out": {"requests": str(tmp_path / "r.csv")}}
    assert refusal(api.post("/api/run", json=body)) == (422, "out.on_host")
    assert not (tmp_path / "r.csv").exists()


def test_signal_labs_sends_reach_an_emulator_through_a_relay(api):
    rules = [{"mode": "any"}]
    emulator = {"protocol": "udp", "bind": "127.0.0.1:0", "rules": rules}
    job = invoke(api, "emulator_start", emulator=emulator)
    config = {"listen": "127.0.0.1:0", "target": job["params"]["local"], "profile": {}}
    relay = invoke(api, "netsim_start", config=config)
    assert invoke(api, "netsim_set_profile", jobId=relay["id"], profile={"latency_ms": 1}) is None
    target = relay["params"]["local"]
    typed = [{"type": "int", "value": 1}]
    assert invoke(api, "osc_send", target=target, address="/a", args=typed) == 12
    config = {"mode": "list", "target": target, "payload": {"kind": "hex", "hex": "de ad"}}
    assert invoke(api, "broadcast_send", config=config)["bytes"] == 2
    eventually(lambda: len(invoke(api, "emulator_exchanges", jobId=job["id"])["exchanges"]) == 2)


def test_a_request_without_an_answer_is_still_200(api, closed_port):
    result = invoke(api, "http_request", request={"url": f"http://127.0.0.1:{closed_port}/"})
    assert (result["ok"], result["status"], result["cause"]) == (False, 0, "refused")
