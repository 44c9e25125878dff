"""Postman collections of version 2.0 and 2.1."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from signallab.credentials import is_credential
from signallab.importing import ImportOptions
from signallab.importing.journey import (
    DEFAULT_BASE,
    FORM,
    JourneyDraft,
    escaped,
    inline_file,
    split_url,
)
from signallab.importing.loose import Json, Notes, Pairs, header, items, number, obj, objects, text
from signallab.importing.recorded import Recorded, emulator_of
from signallab.text import compact_json

_VARIABLE = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")
_GENERATED = {
    **dict.fromkeys(("$guid", "$randomUUID"), "uuid"),
    "$timestamp": "now // 1000",
    "$isoTimestamp": "now.iso",
    "$randomInt": "random_int(0, 1000)",
    "$randomBoolean": "pick(true, false)",
}
_RAW_TYPES = {"json": "application/json", "xml": "application/xml", "html": "text/html"}
#: Variables may hold variables, which are filled in up to these limits.
_MAX_NESTING = 8
_MAX_INNER = 16
_MAX_VALUE = 64 * 1024


class PostmanDraft(JourneyDraft):
    """Each variable that is used becomes a parameter, or a secret if it is a credential."""

    def __init__(self, options: ImportOptions, notes: Notes) -> None:
        super().__init__(options, notes)
        #: The variables in force, by name.
        self.variables: dict[str, Json] = {}
        self._expressions: dict[tuple[str, str], str] = {}

    def literal(self, text: str, encoding: str = "") -> str:
        pieces = _VARIABLE.split(text)  # Variables' names are at the odd places.
        for at in range(1, len(pieces), 2):
            expression = self._expression(pieces[at])
            pieces[at] = (
                f"{{{{{encoding}({expression})}}}}" if encoding else f"{{{{{expression}}}}}"
            )
        return "".join(piece if at % 2 else escaped(piece) for at, piece in enumerate(pieces))

    def find(self, name: str, value: str) -> str | None:
        variables = _VARIABLE.findall(value)
        if is_credential(name):  # A variable in such a place is a credential, whatever its name.
            for each in variables:
                self.variables[each] = self.variables.get(each, {}) | {"type": "secret"}
        return None if variables else super().find(name, value)

    def located(self, url: str) -> str:
        """The URL with the variables of its origin filled in."""
        for _ in range(_MAX_NESTING):
            origin = re.match(r"(?:[^/?]*://)?[^/?]*", url)
            start = origin[0] if origin else ""
            url = _VARIABLE.sub(self._known, start, _MAX_INNER) + url[len(start) :]
        origin_text = split_url(url)[0]
        if "{{" not in origin_text and not origin_text.endswith("://"):
            return url
        if not (self.options.base_url or self.params):
            self.notes.warn("import.no_base", url=DEFAULT_BASE)
        _, _, path, query = split_url(url)
        return DEFAULT_BASE + path + (f"?{query}" if query else "")

    def _known(self, found: re.Match[str]) -> str:
        return text(self.variables.get(found[1], {}).get("value"))[:_MAX_VALUE] or found[0]

    def _expression(self, name: str) -> str:
        if name in _GENERATED:
            return _GENERATED[name]
        variable = self.variables.get(name, {})
        value = text(variable.get("value"))
        used = [name]
        for _ in range(_MAX_NESTING):
            used += _VARIABLE.findall(value)
            value = _VARIABLE.sub(self._known, value, _MAX_INNER)[:_MAX_VALUE]
        kinds = (self.variables.get(each, {}).get("type") for each in used)
        if any(map(is_credential, used)) or "secret" in kinds:
            return self.secrets.named(name)
        if value.strip("{} ") in _GENERATED:
            return _GENERATED[value.strip("{} ")]
        if (name, value) not in self._expressions:
            parameter = self._expressions[name, value] = self.new_name(name)
            self.params[parameter] = value
            if not value or "{{" in value:
                self.notes.warn("import.no_value", variable=name, name=parameter)
        return self._expressions[name, value]


def postman_journey(collection: Json, draft: PostmanDraft) -> Json:
    """Its requests in order."""
    steps = []
    for item, request, auth in _requests(collection, draft):
        url = draft.located(_url(request.get("url")))
        headers = _enabled(request.get("header"))
        url, login = _authorized(auth, url, headers, draft)
        body, more = _body(obj(request.get("body")), headers, draft)
        written = draft.request(text(request.get("method")), url, headers, body) | more | login
        if obj(item.get("protocolProfileBehavior")).get("followRedirects") is False:
            written["follow_redirects"] = False
        steps.append(draft.step(written, text(item.get("name"))))
    return draft.document(_name(collection), steps)


def postman_emulator(collection: Json, draft: PostmanDraft) -> tuple[Json, list[str]]:
    """Its saved examples. Of several for one request, the first success answers."""
    exchanges: dict[tuple[str, str], Recorded] = {}
    for item, request, _ in _requests(collection, draft, with_scripts=False):
        if not item.get("response"):
            draft.notes.warn("import.no_example", what="response")
        for example in sorted(objects(item.get("response")), key=lambda e: number(e.get("code"))):
            asked = obj(example.get("originalRequest")) or request
            url = draft.located(_url(asked.get("url"), with_values=False))
            origin, _, path, query = split_url(url)
            query = "&".join(each for each in query.split("&") if "{{" not in each)
            # What varies in a path becomes a route's parameter.
            path = re.sub(r"(?<=/):([\w-]+)", r"{{\1}}", path)
            url = origin + _VARIABLE.sub(lambda m: f"{{{m[1]}}}", path) + f"?{query}"
            method = text(asked.get("method")).upper() or "GET"
            if (method, url) in exchanges:
                draft.notes.left_out(f"response “{text(example.get('name'))}”")
                continue
            status = int(number(example.get("code"))) or 200
            body = text(example.get("body")).encode(errors="replace")
            headers = _enabled(example.get("header"))
            exchanges[method, url] = Recorded(method, url, status, headers, body)
    return emulator_of(exchanges.values(), _name(collection), has_parameters=True)


def _name(collection: Json) -> str:
    return text(obj(collection.get("info")).get("name")).strip() or "Postman"


def _requests(
    folder: Json,
    draft: PostmanDraft,
    auth: Json | None = None,
    way: tuple[str, ...] = (),
    *,
    with_scripts: bool = True,
) -> Iterator[tuple[Json, Json, Json]]:
    """Each item that has a request, that request, and its own or inherited auth."""
    draft.notes.place = " / ".join(way) or _name(folder)
    outer = draft.variables
    listed = objects(folder.get("variable"))
    own = {text(e.get("key", e.get("id"))): e for e in listed if not e.get("disabled")}
    draft.variables = outer | own if own else outer
    for event in objects(folder.get("event")) if with_scripts else ():
        code = obj(event.get("script")).get("exec")
        if any(map(str.strip, map(text, items(code) or [code or ""]))):
            draft.notes.left_out(f"{text(event.get('listen'))} script")
    given = folder.get("request")
    request = {"url": given} if isinstance(given, str) else obj(given)
    own_auth = obj(request.get("auth") or folder.get("auth"))
    auth = own_auth if own_auth.get("type") not in (None, "inherit") else auth
    if request.get("url"):
        yield folder, request, auth or {}
    elif given is not None:
        draft.notes.left_out("request")
    for item in objects(folder.get("item")):
        inner = (*way, text(item.get("name")))
        yield from _requests(item, draft, auth, inner, with_scripts=with_scripts)
    draft.variables = outer


def _enabled(listed: Any) -> Pairs:
    if isinstance(listed, str):  # Headers may be written as lines.
        lines = (line.partition(":") for line in listed.splitlines() if not line.startswith("//"))
        return [(name.strip(), value.strip()) for name, _, value in lines if name.strip()]
    enabled = (each for each in objects(listed) if each.get("key") and not each.get("disabled"))
    return [(text(each["key"]), text(each.get("value"))) for each in enabled]


def _url(given: Any, *, with_values: bool = True) -> str:
    if not isinstance(given, dict):
        return text(given)
    url = text(given.get("raw"))
    if given.get("host"):  # Postman itself goes by the parts.
        host, path = given["host"], given.get("path")
        url = ".".join(map(text, items(host) or [host]))
        url += f":{text(given['port'])}" if given.get("port") else ""
        url = f"{text(given['protocol'])}://{url}" if given.get("protocol") else url
        url += "/" + "/".join(map(text, items(path) or [path])).removeprefix("/") if path else ""
        query = "&".join(f"{key}={value}" for key, value in _enabled(given.get("query")))
        url += "?" + query.replace("#", "%23") if query else ""
    values = dict(_enabled(given.get("variable"))) if with_values else None
    if values is None:
        return url
    return re.sub(r"(?<=/):([\w-]+)", lambda m: values.get(m[1]) or f"{{{{{m[1]}}}}}", url)


def _authorized(auth: Json, url: str, headers: Pairs, draft: PostmanDraft) -> tuple[str, Json]:
    """Add a key to `headers` or the URL, or give the request's `auth`."""
    kind = text(auth.get("type"))
    given = auth.get(kind)
    # Version 2.0 has an object where 2.1 has a list.
    facts = {key: text(value) for key, value in obj(given).items()} or dict(_enabled(given))
    if kind in ("basic", "digest"):
        return url, {
            "auth": draft.login(kind, facts.get("username", ""), facts.get("password", ""))
        }
    if kind in ("bearer", "oauth2"):
        token = facts.get("token") or facts.get("accessToken") or "{{token}}"
        return url, {"auth": {"scheme": "bearer", "token": draft.value("token", token)}}
    if kind == "apikey" and facts.get("key"):
        value = facts.get("value", "")
        value = value if "{{" in value else "{{api_key}}"
        draft.find("api_key", value)  # This marks its variables as secrets.
        if facts.get("in") == "query":
            return f"{url}{'&' if '?' in url else '?'}{facts['key']}={value}", {}
        headers.append((facts["key"], value))
    elif kind not in ("", "noauth"):
        draft.notes.left_out(f"auth {kind}")
    return url, {}


def _body(body: Json, headers: Pairs, draft: PostmanDraft) -> tuple[str | None, Json]:
    """The body as text, or else the request's fields that hold it. Adds its type to `headers`."""
    mode = "" if body.get("disabled") else text(body.get("mode"))
    content = body.get(mode)
    if not content:
        return None, {}
    if mode == "formdata":
        headers[:] = [each for each in headers if each[0].lower() != "content-type"]
        parts = (each for each in objects(content) if each.get("key") and not each.get("disabled"))
        return None, {"multipart": [_part(each, draft) for each in parts]}
    if mode == "file":
        return None, {"body_file": _missing_file(obj(content).get("src"), draft)}
    if mode == "urlencoded":
        fields = ("=".join(map(_url_encoded, pair)) for pair in _enabled(content))
        kind, written = FORM, "&".join(fields)
    elif mode == "graphql":
        variables = text(obj(content).get("variables")).strip() or "{}"
        query = compact_json(text(obj(content).get("query")))
        kind, written = "application/json", f'{{"query":{query},"variables":{variables}}}'
    else:
        language = text(obj(obj(body.get("options")).get("raw")).get("language"))
        kind, written = _RAW_TYPES.get(language, "text/plain"), text(content)
    if not header(headers, "content-type"):
        headers.append(("Content-Type", kind))
    return written, {}


def _url_encoded(value: str) -> str:
    pieces = _VARIABLE.split(value)
    return "".join(f"{{{{{p}}}}}" if at % 2 else quote(p, safe="") for at, p in enumerate(pieces))


def _part(given: Json, draft: PostmanDraft) -> Json:
    name = text(given["key"])
    part: Json = {"name": draft.literal(name)}
    if given.get("contentType"):
        part["content_type"] = draft.literal(text(given["contentType"]))
    if given.get("type") == "file":
        return part | {"file": _missing_file(given.get("src"), draft)}
    return part | {"value": draft.value(name, text(given.get("value")))}


def _missing_file(source: Any, draft: PostmanDraft) -> Json:
    """A collection names files on its author's machine, and does not hold them."""
    path = text(next(iter(items(source)), source))
    draft.notes.warn("import.file_missing", path=path)
    return inline_file(PurePosixPath(path).name, b"")
