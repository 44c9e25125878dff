"""A seeded Postman collection and its environment, drawn from what people's collections have."""

import json
import random

_TEXTS = (
    *("tea", "two words", "Zoë ☕", "a&b=c", "50%", "a+b", "it's", 'say "hi"', "12:30", "%3A"),
    *("C:\\dir\\", "#1", "", "a/b?c", "http://x.test//y", "[1]|^", "!*()~", "<b>", "007"),
)
_VARIABLES = {f"v{number}": text for number, text in enumerate(_TEXTS) if text} | {
    "stage": "dev",
    "name-dev": "nested",
    "both": "collection",
    "count": 3,
    "flag": True,
    "greeting": "hi {{v0}} {{both}}",
    "jwt": "ey.J9",
    "bearer": "Bearer {{jwt}}",
    "off": "kept",
}
_ENVIRONMENT = [
    {"key": "both", "value": "environment", "enabled": True},
    {"key": "off", "value": "ignored", "enabled": False},
    {"key": "hidden", "value": "h1dd3n", "type": "secret"},
]
_USES = (
    *(f"{{{{{name}}}}}" for name in _VARIABLES),
    "{{name-{{stage}}}}",
    "{{hidden}}",
    "a\\{{v0}}",
)
_HEADERS = (
    *(("Accept", "application/json"), ("X-Twice", "1"), ("X-Twice", "2"), ("X-Empty", "")),
    *(("Content-Type", "application/json"), ("content-type", "text/xml"), ("User-Agent", "app/1")),
    *(("Authorization", "{{bearer}}"), ("Authorization", "Token abc"), ("Cookie", "a=1; b=2")),
    *(("X-{{stage}}", "{{greeting}}"), ("X-Count", "{{count}}"), ("X-Api-Key", "{{hidden}}")),
    *(("Content-Type", "application/vnd.api+json"), ("Content-Type", "multipart/form-data")),
)
_AUTHS = (
    *(("noauth", {}), ("bearer", {"token": "{{jwt}}"}), ("bearer", {"token": "t.0k"})),
    ("bearer", {"token": ""}),
    ("basic", {"username": "ann", "password": "p:w é"}),
    ("basic", {"username": "{{v0}}", "password": "{{hidden}}"}),
    ("apikey", {"key": "X-Key", "value": "k3y"}),
    ("apikey", {"key": "k", "value": "{{hidden}}", "in": "query"}),
    ("oauth2", {"accessToken": "acc3ss", "addTokenTo": "header"}),
    ("oauth2", {"accessToken": "{{jwt}}", "addTokenTo": "queryParams"}),
    ("oauth2", {"accessToken": "acc3ss", "headerPrefix": "Token "}),
    ("oauth2", {"accessToken": "acc3ss", "headerPrefix": ""}),
)
_SETTINGS = (
    *({"disableBodyPruning": True}, {"followRedirects": False}, {"strictSSL": False}),
    *({"disabledSystemHeaders": {name: True}} for name in ("accept", "content-type", "user-agent")),
)
#: Each sets the variable NAME.
_TESTS = (
    'pm.environment.set("NAME", pm.response.json().token);',
    "var data = JSON.parse(responseBody);\npostman.setEnvironmentVariable('NAME', data.id);",
    "const { user } = pm.response.json()\npm.collectionVariables.set('NAME', user.tags[1])",
    'pm.globals.set("NAME", pm.response.headers.get("X-Next")); // for the next request',
    'pm.test("ok", function () {\n  pm.response.to.have.status(200);\n'
    '  pm.variables.set("NAME", "u-" + pm.response.json()["id"]);\n});',
    "let r = pm.response.json();\nif (r.user) {\n  pm.environment.set(`NAME`, r.user.name);\n}",
    'if (pm.response.code === 200) pm.environment.set("NAME", `${pm.response.json().ok}!`)',
    'pm.environment.set("NAME", "first");\npm.collectionVariables.set("NAME", "second");',
    'pm.environment.set("NAME", pm.variables.get("v1"));\nconsole.log("done")',
)


def postman_files(seeds, host):
    """Each seed is a folder, whose requests go to paths below `/c{seed}/`."""
    environment = [*_ENVIRONMENT, {"key": "baseUrl", "value": f"http://{host}", "enabled": True}]
    collection = {
        "info": {"name": "Seeded"},
        "variable": _listed(_VARIABLES | {"host": host, "baseUrl": f"http://{host}/wrong"}),
        "auth": _auth("bearer", {"token": "{{jwt}}"}),
        "item": [_folder(random.Random(seed), seed, host) for seed in seeds],
    }
    return collection, {"name": "Local", "values": environment}


def _listed(values):
    return [{"key": key, "value": value} for key, value in values.items()]


def _auth(kind, facts):
    return {"type": kind, kind: _listed(facts)}


def _folder(draw, seed, host):
    folder = {"name": f"c{seed}", "item": []}
    item = {"name": "request", "request": _request(draw, seed, host)}
    for each in (folder, item["request"]):
        if draw.random() < 0.35:
            each["auth"] = _auth(*draw.choice(_AUTHS))
    for each in (folder, item):
        if draw.random() < 0.2:
            each["protocolProfileBehavior"] = draw.choice(_SETTINGS)
    if draw.random() < 0.12:
        code = draw.choice(_TESTS).replace("NAME", f"got{seed}")
        event = {"listen": "test", "script": {"exec": code.splitlines()}}
        first = {"name": "first", "request": f"{{{{baseUrl}}}}/c{seed}/login", "event": [event]}
        folder["item"].append(first)
        item["request"]["url"] = f"{{{{baseUrl}}}}/c{seed}/{{{{got{seed}}}}}?a={{{{got{seed}}}}}"
        item["request"]["header"] = []
    folder["item"].append(item)
    return folder


def _value(draw):
    return draw.choice(_TEXTS if draw.random() < 0.5 else _USES)


def _fields(draw, keys):
    fields = [{"key": draw.choice(keys), "value": _value(draw)} for _ in range(draw.randrange(4))]
    return [each | {"disabled": draw.random() < 0.15} for each in fields]


def _request(draw, seed, host):
    method = draw.choice(["GET", "GET", "POST", "POST", "POST", "PUT", "PATCH", "DELETE", "HEAD"])
    headers = [
        {"key": key, "value": value} for key, value in draw.sample(_HEADERS, draw.randrange(4))
    ]
    headers += [{"key": "X-Off", "value": "1", "disabled": True}]
    return {"method": method, "url": _url(draw, seed, host), "header": headers, "body": _body(draw)}


def _url(draw, seed, host):
    last = draw.choice(["items", "", ":id", ":id.json", "to302", "to303", "to307", _value(draw)])
    query = _fields(draw, ["q", "q", "a b", "ids[]", "k=1", "{{v0}}", "token"])
    query += draw.choice([[], [], [{"key": "flag", "value": None}], [{"key": "", "value": ""}]])
    if draw.random() < 0.3:
        start = draw.choice(["{{baseUrl}}", "http://{{host}}", host])
        written = "&".join(f"{each['key']}={each['value']}" for each in query)
        return f"{start}/c{seed}/{last.lstrip(':')}" + (f"?{written}" if query else "")
    name, port = host.split(":")
    spelt = {"protocol": "http", "host": name.split("."), "port": port}
    return draw.choice([{"host": ["{{baseUrl}}"]}, spelt]) | {
        "path": [f"c{seed}", last],
        "query": query,
        "variable": [{"key": "id", "value": _value(draw) or "7"}],
    }


def _body(draw):
    document = json.dumps({"name": draw.choice(_TEXTS), "password": "pw1"}, ensure_ascii=False)
    raws = (
        *(document, '{"n": {{count}}, "v": "{{v1}}", "o": {"f":{{flag}}}}', "<a>{{v0}}</a>", ""),
        '{\r\n  // "old": 1,\r\n  "url": "http://x.test/*y*/", /* why */\r\n  "a": 1 // end\r\n}',
        *('{"a":1}', _value(draw)),
    )
    match draw.randrange(7):
        case 0 | 1 | 2:
            language = draw.choice(["json", "json", "text", "xml", "javascript", None])
            options = {"options": {"raw": {"language": language}}} if language else {}
            return {
                "mode": "raw",
                "raw": draw.choice(raws),
                "disabled": draw.random() < 0.1,
            } | options
        case 3:
            keys = ["a", "b", "a", "2", "1", "x y", "{{v3}}", "password"]
            return {"mode": "urlencoded", "urlencoded": _fields(draw, keys)}
        case 4:
            typed = draw.choice([{}, {"contentType": "application/json"}])
            parts = _fields(draw, ["a", "a", "x y", "password"])
            return {
                "mode": "formdata",
                "formdata": [each | typed | {"type": "text"} for each in parts],
            }
        case 5:
            query = f'query {{\n  item(name: "{_value(draw)}") {{ id }}\n}}'
            variables = draw.choice(["", '{\n  "n": {{count}}\n}'])
            return {"mode": "graphql", "graphql": {"query": query, "variables": variables}}
    return None
