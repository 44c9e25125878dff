import json

import httpx

from tests.engines import PATIENCE_S
from tests.workers.emulators.emulated import route

HTTP = {"protocol": "http", "bind": "127.0.0.1:0"}


def send(method, url, **more):
    return httpx.request(method, url, trust_env=False, timeout=PATIENCE_S, **more)


def test_exchanges_are_filtered_narrowed_and_counted(embedded):
    started = embedded.call("start_emulator", emulator=HTTP | {"resources": [{"path": "/orders"}]})
    with httpx.Client(base_url=started["url"], trust_env=False, timeout=PATIENCE_S) as client:
        for sku in "aab":
            client.post("/orders", json={"sku": sku})
        for path in ("/orders/9", "/order"):
            client.get(path)

    def read(**arguments):
        return embedded.call("emulator_exchanges", job_id=started["job_id"], **arguments)

    counted = read(where={"method": "POST"}, count_by="json.sku", limit=1)
    assert counted["by_value"] == [{"value": "a", "count": 2}, {"value": "b", "count": 1}]
    assert (counted["searched"], counted["matched"], counted["exchanges"]) == (5, 3, [])
    assert read(where={"status": {"ge": 400}}, fields=["path", "rule"])["exchanges"] == [
        {"seq": 4, "path": "/orders/9", "rule": 1},
        {"seq": 5, "path": "/order", "rule": None},
    ]
    (unmatched,) = read(where={"rule": None})["exchanges"]
    assert unmatched["nearest"]["why"]["message"] == "Its path does not take /order."
    wrong = embedded.fail("emulator_exchanges", job_id=started["job_id"], where={"stauts": 404})
    assert wrong["error"]["params"]["nearest"] == "status"


def test_an_emulator_is_updated_reset_and_recorded(lab):
    real = lab.call("start_emulator", emulator=HTTP | {"routes": [route("GET /a", body="real")]})
    started = lab.call("start_emulator", emulator=HTTP | {"state": {"n": 1}})
    job = {"job_id": started["job_id"]}
    changed = HTTP | {"proxy": real["url"], "routes": [route("PUT /n", set={"n": 2})], "corz": True}

    updated = lab.call("update_emulator", **job, emulator=changed | {"state": {"n": 1}})

    assert updated["warnings"][0]["params"]["nearest"] == "cors"
    assert send("GET", started["url"] + "/a").text == "real"
    send("PUT", started["url"] + "/n")
    assert lab.call("emulator_state", **job)["values"] == {"n": 2}
    assert lab.call("emulator_state", **job, reset=True)["values"] == {"n": 1}
    (recorded,) = lab.call("emulator_recording", **job)["emulator"]["routes"]
    assert (recorded["path"], recorded["responses"][0]["body"]) == ("/a", "real")


def test_a_file_is_started_and_its_authority_is_given(embedded, tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(HTTP | {"tls": True}))
    started = embedded.call("start_emulator", file=str(tmp_path / "api.json"))
    answer = embedded.call("send_http", method="GET", url=started["url"], tls={"ca": started["ca"]})
    assert "no_route" in answer.text
