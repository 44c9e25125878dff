"""`let`, `set`, conditions on state, and resources. No I/O."""

import pytest

from tests.workers.emulators.emulated import Decided, route
from workers.emulators import state


def test_one_let_serves_header_body_and_state():
    response = {"let": {"id": "{{uuid}}", "url": "/pay/{{id}}"}, "set": {"last": "{{id}}"}}
    api = Decided(
        route("POST /pay", headers={"Location": "{{url}}"}, body="{{id}}", **response),
        route("GET /last", body="{{state.last}}"),
    )
    first, second = api.ask("POST /pay"), api.ask("POST /pay")
    assert first.head.named["location"] == f"/pay/{first.body.decode()}"
    assert first.body != second.body == api.ask("GET /last").body


def test_a_scenario_moves_from_state_to_state():
    def at(value):
        return {"on": "state", "name": "To do list", "value": value}

    api = Decided(
        route("GET /", at("Started"), body="empty"),
        route("POST /", at("Started"), set={"To do list": "added"}),
        route("GET /", at("added"), body="one"),
        state={"To do list": "Started"},
    )
    rules = [api.ask(f"{method} /").rule for method in ("GET", "POST", "GET", "POST")]
    assert rules == [1, 2, 3, None]


def test_values_keep_their_types_and_keys_may_be_templates():
    api = Decided(
        route(
            "PUT /:key", set={"{{request.params.key}}": "{{request.json}}", "n": "{{state.n + 1}}"}
        ),
        route("DELETE /:key", set={"{{request.params.key}}": None}),
        route("GET /big", {"on": "state", "name": "a.size", "op": "gt", "value": 5}, body="yes"),
        route("GET /:key", body="{{default(state[request.params.key], 'none')}}"),
        state={"n": 0},
    )
    api.ask("PUT /a", {"size": 6})
    api.ask("PUT /b", [1])
    api.ask("DELETE /b")
    assert api.context.state.values.current == {"n": 2, "a": {"size": 6}}
    assert [api.ask(f"GET /{key}").body for key in ("big", "a", "b")] == [
        b"yes",
        b'{"size":6}',
        b"none",
    ]


def test_a_parameter_called_state_keeps_its_meaning():
    assert (
        Decided(route("GET /", body="{{state}}"), params={"state": "CA"}).ask("GET /").body == b"CA"
    )


@pytest.mark.parametrize("growing", ["{{state.log}}{{state.log}}", "{{state}}"])
def test_state_that_would_grow_for_ever_is_refused_and_stays_whole(growing):
    api = Decided(route("POST /", set={"log": growing, "n": "{{counter}}"}), state={"log": "x"})
    refused = next(at for at in range(1, 100) if api.ask("POST /").error)
    assert api.context.state.values.current["n"] == refused - 1


def test_a_resource_has_all_six_operations():
    api = Decided(resources=[{"path": "/orders", "items": [{"id": 1, "sku": "seed"}]}])
    created = api.ask("POST /orders", {"sku": "a", "to": {"city": "Oslo", "zip": "1"}})
    assert (created.head.status, created.head.named["location"]) == (201, "/orders/2")
    patched = api.json("PATCH /orders/2", {"id": 9, "to": {"zip": None, "floor": 3}})
    assert patched == (200, {"id": 2, "sku": "a", "to": {"city": "Oslo", "floor": 3}})
    assert api.json("GET /orders/2") == patched
    assert api.json("PUT /orders/2", {"sku": "b"}) == (200, {"id": 2, "sku": "b"})
    assert [each["sku"] for each in api.json("GET /orders")[1]] == ["seed", "b"]
    assert api.json("DELETE /orders/1") == (204, None)
    assert api.json("GET /orders/") == (200, [{"id": 2, "sku": "b"}])


@pytest.mark.parametrize(
    ("line", "body", "status"),
    [
        *((f"{method} /orders/2", {}, 404) for method in ("GET", "PUT", "PATCH", "DELETE")),
        ("POST /orders", {"id": "1"}, 409),
        ("POST /orders", {"id": 1.0}, 409),
        ("POST /orders", [1], 400),
        ("POST /orders", b"sku=a", 400),
        ("GET /orders?limit=many", b"", 400),
    ],
)
def test_a_wrong_request_changes_nothing_and_is_no_failure(line, body, status):
    api = Decided(resources=[{"path": "/orders", "items": [{"id": 1}]}])
    reply = api.ask(line, body)
    assert (reply.head.status, reply.error, reply.rule) == (status, None, 1)
    assert api.json("GET /orders") == (200, [{"id": 1}])


def test_nested_resources_have_defaults_filters_and_pages_and_routes_win():
    resource = {"path": "/users/:id/orders", "key": "ref"}
    resource["defaults"] = {"ref": "o/{{counter}}", "user": "{{request.params.id}}", "paid": False}
    api = Decided(route("DELETE /users/:id/orders/:ref", status=403), resources=[resource])
    for user, order in (("a", {}), ("b", {}), ("a", {"paid": True}), ("a", {})):
        location = api.ask(f"POST /users/{user}/orders", order).head.named["location"]

    def refs(query):
        return [each["ref"] for each in api.json(f"GET /users/a/orders?{query}")[1]]

    assert api.json(f"GET {location}") == (200, {"ref": "o/4", "user": "a", "paid": False})
    assert refs("token=x") == ["o/1", "o/3", "o/4"]
    assert refs("paid=false") == ["o/1", "o/4"]
    assert refs("offset=1&limit=1") == ["o/3"]
    assert api.ask(f"DELETE {location}").head.status == 403


@pytest.mark.parametrize("limit", [("MAX_ITEMS", 3), ("MAX_ITEM_BYTES", 35)])
def test_the_oldest_items_make_room_and_are_counted(monkeypatch, limit):
    monkeypatch.setattr(state, *limit)
    api = Decided(resources=[{"path": "/o"}])
    assert {api.ask("POST /o", {}).head.status for _ in range(9)} == {201}
    shown = api.context.state.shown(2)
    assert (shown.evicted, shown.resources["/o"].count) == (6, 3)
    assert shown.resources["/o"].items == [{"id": 8}, {"id": 9}]


def test_an_id_that_was_deleted_and_used_again_counts_as_new(monkeypatch):
    monkeypatch.setattr(state, "MAX_ITEMS", 4)
    api = Decided(resources=[{"path": "/o", "items": [{"id": each} for each in "abcd"]}])
    for _ in range(7):
        api.ask("DELETE /o/a")
        api.ask("POST /o", {"id": "a"})
    api.ask("POST /o", {"id": "e"})
    assert [each["id"] for each in api.json("GET /o")[1]] == list("cdae")


def test_a_let_does_not_see_its_value_of_the_hit_before():
    api = Decided(route("GET /", let={"name": "{{name}}!"}, body="{{name}}"), params={"name": "a"})
    assert [api.ask("GET /").body for _ in range(2)] == [b"a!", b"a!"]
