"""The token journey: log in, keep the token, browse and pay."""

from typing import Any

_THINKING = """
async def journey(user):
    answer = await user.http.post("/login", json={"name": f"user{user.number}"}, name="login")
    user.http.headers["Authorization"] = f"Bearer {answer.json()['token']}"
    await user.http.get(f"/items/{user.pass_number}", name="browse")
    await user.http.post("/orders", json={"item": user.pass_number}, name="pay")
    await user.sleep(user.random.uniform(1, 3))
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


def thinking_script(url: str, profile: dict[str, Any]) -> dict[str, Any]:
    """The same in Python, with about 2 s of thinking in each pass."""
    script, load = {"name": "tokens.py", "text": _THINKING}, {"profile": profile, "processes": 1}
    node = {"id": "load", "type": "journey", "script": script, "load": load}
    return {"name": "Journey", "params": {"base": url}, "nodes": [node]}
