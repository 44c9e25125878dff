"""One journey of three steps, as we and k6 write it: log in, keep the token, browse and pay."""

from typing import Any

K6_JOURNEY = """
import http from "k6/http";
const json = { "Content-Type": "application/json" };
export default function () {
    const name = JSON.stringify({ name: `user${__VU}` });
    const token = http.post(`${__ENV.URL}/login`, name, { headers: json }).json("token");
    const login = { Authorization: `Bearer ${token}` };
    const unread = { responseType: "none" };
    const tags = { name: "items" };
    http.get(`${__ENV.URL}/items/${__ITER}`, { headers: login, tags, ...unread });
    const order = JSON.stringify({ item: __ITER });
    http.post(`${__ENV.URL}/orders`, order, { headers: { ...login, ...json }, ...unread });
}
"""


def journey(url: str, profile: dict[str, Any], *, think_ms: int = 0, **load: Any) -> dict[str, Any]:
    """The experiment, in one process. With `think_ms`, a user pauses about that long each pass."""
    auth = {"scheme": "bearer", "token": "{{token}}"}
    login = {"method": "POST", "url": f"{url}/login", "body": {"name": "user{{journey.user}}"}}
    browse = {"url": url + "/items/{{journey.pass}}", "auth": auth}
    order = {"item": "{{json(journey.pass)}}"}
    pay = {"method": "POST", "url": f"{url}/orders", "auth": auth, "body": order}
    steps: list[dict[str, Any]] = [
        {"id": "login", "type": "http", "request": login},
        {"type": "extract", "from": "json", "expr": "$.token", "variable": "token"},
        {"id": "browse", "type": "http", "request": browse},
        {"id": "pay", "type": "http", "request": pay},
    ]
    if think_ms:
        steps.append({"type": "delay", "ms": think_ms // 2, "jitter_ms": think_ms})
    load = {"profile": profile, "processes": 1, **load}
    return {
        "name": "Journey",
        "nodes": [{"id": "load", "type": "journey", "steps": steps, "load": load}],
    }
