from tests.engines import fixed_port
from tests.workers.emulators.emulated import route
from tests.workers.protocols.calls import LONG, http, kept


def test_a_run_trusts_its_emulator_and_waits_for_its_webhook(engine):
    hooks = f"127.0.0.1:{fixed_port()}"
    hook = {"url": f"http://{hooks}/paid", "body": {"id": "{{id}}"}}
    pay = route("POST /pay", let={"id": "{{uuid}}"}, body={"id": "{{id}}"}, then=[{"http": hook}])
    api = {"protocol": "http", "bind": "127.0.0.1:0", "tls": True, "routes": [pay]}
    result = engine.run(
        {"type": "emulator", "emulator": api, "variable": "api"},
        http("{{api.url}}/pay", method="POST", tls={"ca": "{{api.ca}}"}),
        {"id": "paid", "type": "extract", "from": "json", "expr": "$.id", "variable": "paid"},
        {
            "id": "hook",
            "type": "wait_http",
            "bind": hooks,
            "path": "/paid",
            "variable": "got",
            **LONG,
        },
    )
    assert kept(result, "hook", "got")["json"] == {"id": kept(result, "paid", "paid")}
