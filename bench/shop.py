"""The HTTPS shop journey, as we, k6 and Locust write it, and the nginx that serves it.

A user logs in with a form and an e-mail address from a table, and gets a new cookie. It searches
for a term that has spaces, takes the fourth item's id, and orders that item as JSON.
"""

import csv
import json
from pathlib import Path
from typing import Any

from bench.api import AUTHORITY, CHUNKED, HEADERS
from bench.senders import FLAT_OUT

_TERMS = ("green tea", "blue mug with lid", "cast iron pot", "loose leaf sampler")
_ITEMS = [
    {"id": 1000 + number, "name": f"Green tea, blend {number}", "price": 4.5, "in_stock": True}
    for number in range(11)
]
_BODY = json.dumps({"request": "$request_id", "items": _ITEMS})
_ANSWER = f"default_type application/json; {CHUNKED} {HEADERS}"
_NEEDS_LOGIN = "if ($cookie_session = '') { return 401; }"
LOCATIONS = f"""
location = /login {{
    {_ANSWER} add_header Set-Cookie "session=$request_id; Path=/; Secure; HttpOnly";
    return 200 '{_BODY}';
}}
location = /search {{ {_NEEDS_LOGIN} {_ANSWER} return 200 '{_BODY}'; }}
location = /orders {{ {_NEEDS_LOGIN} {_ANSWER} return 201 '{_BODY}'; }}
location = /items {{ {_ANSWER} return 200 '{_BODY}'; }}
"""
#: The same answer without a login, for wrk's fixed request.
FIXED_PATH = "/items"

_K6 = """
import http from "k6/http";
import { check } from "k6";
import { SharedArray } from "k6/data";
import { scenario } from "k6/execution";
export const options = { insecureSkipTLSVerify: true, discardResponseBodies: true };
const rows = new SharedArray("customers", () =>
    open(TABLE).trim().split("\\r\\n").slice(1).map((line) => line.split(",")));
// Without a name of its own, k6 would keep a time series for each URL.
const search = { tags: { name: "search" }, responseType: "text" };
export default function () {
    const [email, term] = rows[scenario.iterationInTest % rows.length];
    http.post(`${__ENV.URL}/login`, { email, password: "correct horse" });
    const found = http.get(`${__ENV.URL}/search?q=${encodeURIComponent(term)}`, search);
    const order = JSON.stringify({ item: found.json("items.3.id"), count: 1 });
    const headers = { "Content-Type": "application/json", "Idempotency-Key": crypto.randomUUID() };
    const answer = http.post(`${__ENV.URL}/orders`, order, { headers });
    check(answer, { ordered: (each) => each.status === 201 });
}
"""
_SCRIPT = """
from uuid import uuid4

async def journey(user):
    row, base = user.row, user.params["base"]
    login = {"email": row["email"], "password": "correct horse"}
    await user.http.post(f"{base}/login", data=login, name="login")
    found = await user.http.get(f"{base}/search", params={"q": row["term"]}, name="search")
    order = {"item": found.json()["items"][3]["id"], "count": 1}
    headers = {"Idempotency-Key": str(uuid4())}
    answer = await user.http.post(f"{base}/orders", json=order, headers=headers, name="order")
    assert answer.status_code == 201
"""
_LOCUST = """
import csv
from itertools import cycle
from urllib.parse import quote
from uuid import uuid4

from locust import FastHttpUser, task

with open(TABLE, newline="") as table:
    rows = cycle(list(csv.DictReader(table)))

class Customer(FastHttpUser):
    @task
    def order(self):
        row = next(rows)
        self.client.post("/login", data={"email": row["email"], "password": "correct horse"})
        found = self.client.get(f"/search?q={quote(row['term'])}", name="search")
        order = {"item": found.json()["items"][3]["id"], "count": 1}
        headers = {"Idempotency-Key": str(uuid4())}
        with self.client.post("/orders", json=order, headers=headers, catch_response=True) as sent:
            if sent.status_code != 201:
                sent.failure("not ordered")
"""


def write_customers(folder: Path) -> Path:
    path = folder / "customers.csv"
    rows = [(f"user{n}@shop.example", _TERMS[n % len(_TERMS)]) for n in range(1000)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("email", "term"), *rows])
    return path


def document(url: str, customers: Path) -> dict[str, Any]:
    """The experiment. The server's authority lies beside the table."""

    def http(name: str, method: str, path: str, **rest: Any) -> dict[str, Any]:
        tls = {"ca_file": str(customers.with_name(AUTHORITY))}
        request = {"method": method, "url": url + path, "tls": tls, **rest}
        return {"id": name, "type": "http", "request": request}

    form = {"email": "{{customer.email}}", "password": "correct horse"}
    order = {"item": "{{json(item)}}", "count": 1}
    steps = [
        http("login", "POST", "/login", form=form),
        http("search", "GET", "/search?q={{customer.term}}"),
        {"type": "extract", "from": "json", "expr": "$.items[3].id", "variable": "item"},
        http("order", "POST", "/orders", body=order, headers={"Idempotency-Key": "{{uuid}}"}),
        {"type": "assert_status", "status": 201},
    ]
    data = {"customer": {"file": str(customers)}}
    node = {"id": "load", "type": "journey", "data": data, "steps": steps, "load": FLAT_OUT}
    return {"name": "Shop", "nodes": [node]}


def scripted(url: str, customers: Path) -> dict[str, Any]:
    """The same experiment, with the journey written in Python."""
    node = {
        "id": "load",
        "type": "journey",
        "script": {"name": "shop.py", "text": _SCRIPT},
        "request": {"tls": {"ca_file": str(customers.with_name(AUTHORITY))}},
        "data": {"row": {"file": str(customers)}},
        "load": FLAT_OUT,
    }
    return {"name": "Shop", "params": {"base": url}, "nodes": [node]}


def k6_script(customers: Path) -> str:
    return _K6.replace("TABLE", json.dumps(str(customers)))


def locustfile(customers: Path) -> str:
    return _LOCUST.replace("TABLE", repr(str(customers)))
