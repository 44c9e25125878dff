import pytest

from signallab.errors import LabError
from tests.workers.emulators.emulated import Decided
from workers.emulators import state

RESPONSES = [{"status": 503}, {"status": 502}, {"status": 200}]
ORDERS = {"path": "/orders/:id", "per": "{{request.params.id}}", "responses": RESPONSES}


def statuses(api, ids):
    return [api.ask(f"GET /orders/{each}").head.status for each in ids]


def test_each_key_goes_through_the_responses_itself():
    assert statuses(Decided(ORDERS), "abaaab") == [503, 503, 502, 200, 200, 502]
    assert statuses(Decided(ORDERS | {"order": "cycle"}), "aaaba") == [503, 502, 200, 503, 503]


def test_routes_count_apart_and_a_key_that_is_missing_is_named():
    api = Decided(ORDERS, {"path": "/pay", "per": "{{request.json.id}}", "responses": RESPONSES})
    assert statuses(api, "a") == [503]
    assert [api.ask("POST /pay", {"id": "a"}).head.status for _ in "12"] == [503, 502]
    failed = api.ask("POST /pay", {})
    assert (failed.head.status, str(failed.error.field)) == (500, "per")


def test_past_the_limit_the_key_that_was_silent_longest_begins_again(monkeypatch):
    monkeypatch.setattr(state, "MAX_TURN_KEYS", 2)
    assert statuses(Decided(ORDERS), "abacab") == [503, 503, 502, 503, 200, 503]


@pytest.mark.parametrize("wrong", [{"per": "id"}, {"order": "random"}, {"per": "{{id}}"}])
def test_a_key_that_cannot_work_is_refused(wrong):
    with pytest.raises(LabError) as raised:
        Decided(ORDERS | wrong)
    assert str(raised.value.problem.field) == "routes[0].per"


def test_an_update_keeps_the_turns_and_a_reset_forgets_them(lab):
    document = {"protocol": "http", "bind": "127.0.0.1:0", "routes": [ORDERS]}
    with lab.start_emulator(document) as api:
        found = [lab.send_http(f"{api.url}/orders/1").status]
        api.update(document | {"routes": [{"path": "/new", "responses": [{}]}, ORDERS]})
        found.append(lab.send_http(f"{api.url}/orders/1").status)
        api.reset_state()
        found.append(lab.send_http(f"{api.url}/orders/1").status)
    assert found == [503, 502, 503]
