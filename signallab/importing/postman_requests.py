"""One request of a Postman collection, as Postman's runtime would send it."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import quote

from signallab.importing.journey import FORM, inline_file, is_json
from signallab.importing.loose import Json, Pairs, header, items, obj, objects, text
from signallab.importing.postman_variables import VARIABLE, PostmanDraft
from signallab.templating.escaping import inside_json_string

_RAW_TYPES = {
    "json": "application/json",
    "xml": "application/xml",
    "html": "text/html",
    "javascript": "application/javascript",
}
_WITHOUT_BODY = ("GET", "HEAD", "COPY", "PURGE", "UNLOCK")
_STRING = re.compile(r'("(?:[^"\\]|\\.)*+")', re.DOTALL)
_COMMENT = re.compile(r"//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_STRING_OR_COMMENT = re.compile(f"{_STRING.pattern}|{_COMMENT.pattern}", re.DOTALL)
#: Postman puts a value into a URL as text, so these keep their meaning there. A template would
#: encode them.
_URL_SYNTAX = re.compile(r"[+&#?'\\{}`]|%(?![0-9A-Fa-f]{2})")
_PATH_VARIABLE = re.compile(r"(?<=/):([^/.?#]+)")
_CARRIED_SETTINGS = ("followRedirects", "strictSSL", "disableBodyPruning", "disabledSystemHeaders")
_GRANTS = ("client_credentials", "password_credentials")


def enabled(listed: Any) -> Pairs:
    """The keys and values of a list, without those that are switched off."""
    if isinstance(listed, str):  # Headers may be written as lines.
        lines = (line.partition(":") for line in listed.splitlines() if not line.startswith("//"))
        return [(name.strip(), value.strip()) for name, _, value in lines if name.strip()]
    return [(text(each["key"]), text(each.get("value"))) for each in _enabled(listed)]


def written_url(given: Any, *, with_values: bool = True) -> str:
    """A URL as one text. A path's `:name` gets its value, or else becomes a variable."""
    url = text(given.get("raw") if isinstance(given, dict) else given)
    parts = obj(given)
    if parts.get("host"):  # Postman itself goes by the parts.
        host, path = parts["host"], parts.get("path")
        url = ".".join(map(text, items(host) or [host]))
        url += f":{text(parts['port'])}" if parts.get("port") else ""
        if login := obj(parts.get("auth")):
            url = f"{text(login.get('user'))}:{text(login.get('password'))}@{url}"
        url = f"{text(parts['protocol'])}://{url}" if parts.get("protocol") else url
        url += "/" + ("/".join(map(text, items(path))) or text(path or "").removeprefix("/"))
        url = url if path else url[:-1]
        fields = [each for each in objects(parts.get("query")) if not each.get("disabled")]
        url += "?" + "&".join(map(_query_field, fields)) if fields else ""
    values = dict(enabled(parts.get("variable"))) if with_values else {}
    start, mark, query = url.partition("?")
    start = _PATH_VARIABLE.sub(lambda m: values.get(m[1]) or f"{{{{:{m[1]}}}}}", start)
    return start + mark + query


def written_body(body: Json, headers: Pairs) -> str:
    """The text of a body that is no upload, with its variables as they stand."""
    mode = text(body.get("mode"))
    content = body.get(mode)
    if mode == "urlencoded":
        return _form(enabled(content), lambda each: quote(each, safe="{}", errors="replace"))
    if mode == "graphql":
        return _graphql(obj(content), inside_json_string, str)
    raw = text(content) if mode == "raw" else ""
    return _without_comments(raw) if _is_json(body, headers) else raw


class PostmanRequest:
    """`auth` and `settings` are the request's own, or those that it inherits."""

    def __init__(self, given: Json, auth: Json, settings: Json, draft: PostmanDraft) -> None:
        self._given = given
        self._auth = auth
        self._settings = settings
        self._draft = draft
        self._method = text(given.get("method")).upper() or "GET"
        self._url = draft.filled(draft.located(written_url(given.get("url"))), _URL_SYNTAX.search)
        self._url = self._url.strip().partition("#")[0]
        pairs = enabled(given.get("header"))
        # Of headers whose names differ only in case, those with the last spelling are sent.
        spelling = {name.lower(): name for name in dict(pairs)}
        self._headers = [
            (draft.filled(name), draft.filled(value))
            for name, value in pairs
            if spelling[name.lower()] == name
        ]
        usual = obj(settings.get("disabledSystemHeaders"))
        self._omitted = [name.lower() for name, is_off in usual.items() if is_off]
        #: Postman corrects a form's type, unless it is told not to or finds two spellings of it.
        types = {name for name, _ in pairs if name.lower() == "content-type"}
        self._corrects_type = "content-type" not in self._omitted and len(types) < 2

    def written(self) -> Json:
        """The `request` of its step."""
        login = self._login()
        body, upload = self._body()
        request = self._draft.request(self._method, self._sent_url(), self._headers, body)
        return request | upload | login | self._behaviour(has_body=bool(body or upload))

    def _sent_url(self) -> str:
        start, mark, query = self._url.partition("?")
        self._draft.warn_of_encoding("".join(re.findall(r"[{}`\\]", query)))
        for each in self._draft.placeholders_in(self._url):
            # Only a secret still has such characters here, since other values were put in as text.
            if _URL_SYNTAX.search(each.value):
                name = each.name
                self._draft.sent_otherwise(f"{{{{{name}}}}}", f"{{{{urlencode({name})}}}}")
        return start.replace("\\", "/") + mark + query.replace("'", "%27")

    def _behaviour(self, *, has_body: bool) -> Json:
        settings, request = self._settings, dict[str, Any]()
        for name, value in settings.items():
            if name == "disableCookies" and value:
                self._draft.notes.warn("import.jar_shared")
            elif name not in _CARRIED_SETTINGS and (value or name == "maxRedirects"):
                self._draft.notes.left_out(name)
        # After a 301, 302 or 303, Postman goes on with a GET whatever the method was.
        is_usual = self._method == "POST" or (self._method in ("GET", "HEAD") and not has_body)
        if settings.get("followRedirects") is False:
            request["follow_redirects"] = False
        elif not (is_usual or settings.get("followOriginalHttpMethod")):
            request["redirect_method"] = "get"
        if settings.get("strictSSL") is False:
            request["tls"] = {"verify": False}
        if omitted := [name for name in ("accept", "user-agent") if name in self._omitted]:
            request["omit_headers"] = omitted
        return request

    def _login(self) -> Json:
        """Add a key to the headers or the URL, or give the request's `auth`."""
        draft, kind = self._draft, text(self._auth.get("type"))
        given = self._auth.get(kind)
        # Version 2.0 has an object where 2.1 has a list.
        facts = {key: text(value) for key, value in obj(given).items()} or dict(enabled(given))
        facts = {key: draft.filled(value) for key, value in facts.items()}
        if kind in ("basic", "digest"):
            self._remove_header("authorization")
            return {"auth": draft.login(kind, facts.get("username", ""), facts.get("password", ""))}
        if kind == "oauth2":
            return self._oauth2(facts)
        if kind == "bearer" and facts.get("token"):
            self._set_header("Authorization", f"Bearer {facts['token']}")
        elif kind == "apikey" and facts.get("key"):
            key = draft.secret("api_key", facts.get("value", ""))
            (self._set_query if facts.get("in") == "query" else self._set_header)(facts["key"], key)
        elif kind not in ("", "noauth", "bearer", "apikey"):
            draft.notes.left_out(f"auth {kind}")
        return {}

    def _oauth2(self, facts: dict[str, str]) -> Json:
        draft, token = self._draft, facts.get("accessToken")
        prefix = facts.get("headerPrefix", "Bearer").strip()
        is_in_query = facts.get("addTokenTo") == "queryParams"
        is_usual = prefix == "Bearer" and not is_in_query
        has_client = facts.get("accessTokenUrl") and (
            facts.get("clientId") or facts.get("username")
        )
        if not token and is_usual and has_client and facts.get("grant_type") in _GRANTS:
            return {"auth": self._grant(facts)}
        if not token:
            token = draft.filled("{{token}}")
            draft.notes.warn("import.no_token", source="{{token}}")
        token = draft.secret("token", token)
        self._remove_header("authorization")
        if is_in_query:
            self._set_query("access_token", token)
        else:
            self._set_header("Authorization", f"{prefix} {token}".lstrip())
        return {}

    def _grant(self, facts: dict[str, str]) -> Json:
        """The `auth` that gets a token, as Postman does when a person asks it to."""
        draft = self._draft
        given = self._auth["oauth2"]
        written = text(obj(given).get("accessTokenUrl")) or dict(enabled(given))["accessTokenUrl"]
        draft.url(self._url)  # The first origin becomes `base`, and that must be the request's own.
        url = draft.url(draft.filled(draft.located(written)))
        draft.notes.warn("import.no_token", source=url)
        self._remove_header("authorization")
        names = {"clientId": "client_id", "clientSecret": "client_secret", "scope": "scope"}
        if facts["grant_type"] == "password_credentials":
            names |= {"username": "username", "password": "password"}
        auth = {
            ours: draft.value(ours, facts[key]) for key, ours in names.items() if facts.get(key)
        }
        if facts.get("client_authentication") == "body":
            auth["client_auth"] = "body"
        return {"scheme": "oauth2", "token_url": url} | auth

    def _remove_header(self, name: str) -> None:
        self._headers = [each for each in self._headers if each[0].lower() != name.lower()]

    def _set_header(self, name: str, value: str) -> None:
        self._remove_header(name)
        self._headers.append((name, value))

    def _set_query(self, name: str, value: str) -> None:
        start, _, query = self._url.partition("?")
        others = [each for each in query.split("&") if each.partition("=")[0] != name]
        self._url = f"{start}?{'&'.join([*(others if query else ()), f'{name}={value}'])}"

    def _body(self) -> tuple[str | None, Json]:
        """The body as text, or else the request's fields that hold it. Sets its type."""
        draft, body = self._draft, obj(self._given.get("body"))
        mode = text(body.get("mode"))
        content = body.get(mode)
        is_pruned = self._method in _WITHOUT_BODY and not self._settings.get("disableBodyPruning")
        is_empty = not (_enabled(content) if mode in ("urlencoded", "formdata") else content)
        if is_pruned or is_empty or body.get("disabled"):
            return None, {}
        if self._method == "HEAD":
            draft.notes.left_out("body")
            return None, {}
        given_type = header(self._headers, "content-type")
        if mode == "file":
            return None, {"body_file": self._missing_file(obj(content).get("src"))}
        if mode == "formdata":
            if not self._corrects_type:
                draft.sent_otherwise(f"Content-Type: {given_type}", "multipart/form-data")
            if not re.match("multipart/(?!form-data)", given_type):
                self._remove_header("content-type")
            return None, {"multipart": list(map(self._part, _enabled(content)))}
        if mode == "urlencoded":
            fields = [(draft.filled(key), draft.filled(value)) for key, value in enabled(content)]
            kind, written = FORM, _form(fields, self._url_encoded)
            if not given_type.startswith(FORM) and self._corrects_type:
                self._remove_header("content-type")
        elif mode == "graphql":
            kind, written = "application/json", _graphql(obj(content), self._in_json, draft.filled)
        else:
            kind = _RAW_TYPES.get(_language(body), "text/plain")
            written = self._raw(body)
        if not header(self._headers, "content-type") and "content-type" not in self._omitted:
            self._headers.append(("Content-Type", kind))
        return written, {}

    def _raw(self, body: Json) -> str:
        written, filled = written_body(body, self._headers), self._draft.filled
        if not _is_json(body, self._headers):
            return filled(written)
        # Outside a string, a variable may bring comments of its own.
        pieces = _STRING.split(written)
        pieces[::2] = [filled(each, _COMMENT.search) for each in pieces[::2]]
        pieces[1::2] = map(filled, pieces[1::2])
        sent = _without_comments("".join(pieces))
        # Postman strips comments after filling in variables, and so may cut a value at its `//`.
        whole = self._draft.with_values(sent)
        if _without_comments(whole) != whole:
            self._draft.notes.warn("import.cut_as_comment")
        return sent

    def _url_encoded(self, value: str) -> str:
        return self._draft.encoded(
            value, lambda each: quote(each, "", errors="replace"), "urlencode"
        )

    def _in_json(self, value: str) -> str:
        return self._draft.encoded(self._draft.filled(value), inside_json_string, "json_escape")

    def _part(self, given: Json) -> Json:
        draft = self._draft
        name = draft.filled(text(given["key"]))
        part: Json = {"name": draft.literal(name)}
        if given.get("contentType"):
            part["content_type"] = draft.literal(draft.filled(text(given["contentType"])))
        if given.get("type") == "file":
            return part | {"file": self._missing_file(given.get("src"))}
        return part | {"value": draft.value(name, draft.filled(text(given.get("value"))))}

    def _missing_file(self, source: Any) -> Json:
        """A collection names files on its author's machine, and does not hold them."""
        path = text(next(iter(items(source)), source))
        self._draft.notes.warn("import.file_missing", path=path)
        return inline_file(PureWindowsPath(path).name, b"")


def _enabled(listed: Any) -> list[Json]:
    return [each for each in objects(listed) if each.get("key") and not each.get("disabled")]


def _language(body: Json) -> str:
    return text(obj(obj(body.get("options")).get("raw")).get("language"))


def _is_json(body: Json, headers: Pairs) -> bool:
    language = _language(body)
    return language == "json" if language else is_json(header(headers, "content-type"))


def _without_comments(json: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or "", json)


def _query_field(field: Json) -> str:
    """A key without a value has no `=`. What would end the key or the value is encoded."""

    def protected(given: Any, signs: str) -> str:
        pattern = rf"{VARIABLE.pattern}|[{signs}]"
        return re.sub(pattern, lambda m: m[0] if m[1] else quote(m[0]), text(given))

    key = protected(field.get("key"), "&#=")
    return key if field.get("value") is None else f"{key}={protected(field['value'], '&#')}"


def _form(fields: Pairs, encode: Callable[[str], str]) -> str:
    """Postman goes through a JavaScript object, which has its numeric keys first."""
    by_key = defaultdict(list)
    for key, value in fields:
        by_key[key].append(f"{encode(key)}={encode(value)}")
    numeric = sorted((key for key in by_key if re.fullmatch("0|[1-9][0-9]{0,8}", key)), key=int)
    return "&".join(field for key in dict.fromkeys([*numeric, *by_key]) for field in by_key[key])


def _graphql(given: Json, in_string: Callable[[str], str], filled: Callable[[str], str]) -> str:
    names = [name for name in ("query", "operationName") if isinstance(given.get(name), str)]
    members = [f'"{name}":"{in_string(given[name])}"' for name in names]
    if given.get("variables") not in (None, ""):
        members.append(f'"variables":{filled(text(given["variables"]))}')
    return f"{{{','.join(members)}}}"
