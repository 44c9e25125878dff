"""curl command lines, as the requests that curl would send."""

import mimetypes
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote_plus

from signallab.documents import field_rules
from signallab.documents.attachments import MAX_FILE_BYTES
from signallab.documents.files import read_bytes
from signallab.errors import LabError
from signallab.importing import ImportOptions, curl_options, shell
from signallab.importing.journey import (
    DEFAULT_BASE,
    FORM,
    JourneyDraft,
    escaped,
    inline_file,
    split_url,
)
from signallab.importing.loose import Json, Notes, Pairs, header
from signallab.problems import Problem

#: The start of a curl line, after any comments and a prompt.
START = re.compile(r"\s*+(?:(?:#|```)[^\n]*+\s*+)*+(?:[$>%]\s*+)?curl(?:\.exe)?\s", re.IGNORECASE)

_HEADER_OPTIONS = {"user-agent": "User-Agent", "referer": "Referer"}
_KNOWN = frozenset(
    (*curl_options.CARRIED_VALUES, *curl_options.CARRIED_FLAGS)
    + (*curl_options.HARMLESS_VALUES, *curl_options.HARMLESS_FLAGS)
)
_NOT_TEXT = re.compile("[\udc80-\udcff]")


class CurlDraft(JourneyDraft):
    """A shell variable becomes the secret of its name."""

    def literal(self, text: str, encoding: str = "") -> str:
        return shell.VARIABLE.sub(lambda m: f"{{{{{self.secrets.named(m[1])}}}}}", escaped(text))

    def find(self, name: str, value: str) -> str | None:
        return None if shell.VARIABLE.search(value) else super().find(name, value)

    def base(self, origin: str) -> str:
        variable = shell.VARIABLE.search(origin)
        if variable and not self.options.base_url:
            self.notes.warn("import.no_base", url=DEFAULT_BASE)
        return super().base(DEFAULT_BASE if variable else origin)


class _AsTyped(CurlDraft):
    """For a request that is sent at once: its address and credentials stay as they are."""

    def find(self, name: str, value: str) -> str | None:
        return None

    def base(self, origin: str) -> str:
        return self.literal(origin)


def curl_journey(lines: str, draft: JourneyDraft) -> Json:
    """A step for each request in these lines."""
    requests = _requests(lines, draft)
    host = split_url(draft.params["base"])[0].partition("://")[2]
    return draft.document(f"curl {host}", list(map(draft.step, requests)))


def curl_request(line: str) -> tuple[Json, list[Problem]]:
    """The one request of a curl line, for a load, with warnings of what was left out."""
    notes = Notes()
    requests = _requests(line, _AsTyped(ImportOptions(), notes))
    if len(requests) > 1:
        raise LabError("curl.several", size=len(requests))
    headers = [list(each) for each in field_rules.pairs(requests[0].get("headers", []))]
    return requests[0] | {"headers": headers}, notes.warnings


def _requests(lines: str, draft: JourneyDraft) -> list[Json]:
    requests = []
    for number, words in enumerate(shell.commands(re.sub(r"(?m)^```\w*\s*$", "", lines)), 1):
        draft.notes.place = f"curl {number}"
        words = words[1:] if words[0] in ("$", "%") else words
        if words and words[0].lower() in ("curl", "curl.exe"):
            requests += _Command(words[1:], draft).requests()
        elif words:
            # Such a line may be a part of the one before, which lacks its backslash.
            draft.notes.left_out(words[0].partition("=")[0])
    if not requests:
        raise LabError("curl.no_url")
    return requests


class _Command:
    def __init__(self, words: list[str], draft: JourneyDraft) -> None:
        self._draft = draft
        self._options = list(curl_options.options_in(words))
        #: Each option's last value.
        self._last = dict(self._options)
        for name in self._last:
            if name not in _KNOWN:
                draft.notes.left_out(f"--{name}" if len(name) > 1 else f"-{name}")

    def requests(self) -> list[Json]:
        urls = self._all("url")
        # Beside a whole URL, a bare word is the value of an option that is not known here.
        return [self._request(url) for url in [url for url in urls if "://" in url] or urls]

    def _all(self, wanted: str) -> list[str]:
        return [value for name, value in self._options if name == wanted]

    def _request(self, url: str) -> Json:
        draft, last = self._draft, self._last
        data, parts, upload = self._data(), self._parts(), last.get("upload-file")
        queries = list(map(self._url_encoded, self._all("url-query")))
        if data is not None and "get" in last:
            queries, data = [data, *queries], None
        url = url.partition("#")[0]
        if upload and url.endswith("/"):
            url += Path(upload).name
        if queries:
            url += ("&" if "?" in url else "?") + "&".join(queries)
        method = "PUT" if upload else "POST" if data is not None or parts else "GET"
        method = last.get("request") or ("HEAD" if "head" in last else method)
        headers = self._headers(has_data=data is not None)
        if parts and header(headers, "content-type").lower() == "multipart/form-data":
            headers = [each for each in headers if each[0].lower() != "content-type"]
        is_binary = data is not None and _NOT_TEXT.search(data)
        request = draft.request(method, url, headers, None if is_binary else data)
        if data and is_binary:
            request["body_file"] = inline_file("body", data.encode(errors="surrogateescape"))
        elif upload:
            request["body_file"] = self._file(upload)
        elif parts:
            request["multipart"] = parts
        return request | self._settings()

    def _settings(self) -> Json:
        last = self._last
        settings: Json = {} if "location" in last else {"follow_redirects": False}
        if "user" in last:
            name, colon, password = last["user"].partition(":")
            auth = self._draft.login("digest" if "digest" in last else "basic", name, password)
            if not colon:  # curl would ask for it.
                auth["password"] = f"{{{{{self._draft.secrets.named('password')}}}}}"
            elif not password:  # Some services take their key as the user's name.
                auth["username"] = self._draft.value("api_key", name)
            settings["auth"] = auth
        with suppress(KeyError, ValueError, OverflowError):
            settings["timeout_ms"] = min(round(float(last["max-time"]) * 1000), 120_000) or 120_000
        files = {"cacert": "ca_file", "cert": "cert_file", "key": "key_file"}
        tls: Json = {"verify": False} if "insecure" in last else {}
        for option in files.keys() & last.keys():
            path = last[option].partition(":")[0]  # A password may follow a certificate's path.
            file = self._file(path)
            if isinstance(file, str):
                tls[files[option]] = file
        if tls:
            settings["tls"] = dict(sorted(tls.items()))
        if "http2-prior-knowledge" in last or "http2" in last:
            settings["version"] = "2" if "http2-prior-knowledge" in last else "auto"
        return settings

    def _headers(self, *, has_data: bool) -> Pairs:
        last = self._last
        implied = {name: last[option] for option, name in _HEADER_OPTIONS.items() if option in last}
        if has_data:
            implied["Content-Type"] = "application/json" if "json" in last else FORM
        if "json" in last:
            implied["Accept"] = "application/json"
        if "compressed" in last:
            implied["Accept-Encoding"] = "gzip, deflate"
        if "range" in last:
            implied["Range"] = f"bytes={last['range']}"
        if "oauth2-bearer" in last:
            implied["Authorization"] = f"Bearer {last['oauth2-bearer']}"
        cookies = [each for each in self._all("cookie") if "=" in each]
        if cookies:
            implied["Cookie"] = "; ".join(cookies)
        if any(each and "=" not in each for each in self._all("cookie")):
            self._draft.notes.left_out("--cookie FILE")
        given, named = [], set()
        for option in self._all("header"):
            for line in self._read(option[1:]).splitlines() if option[:1] == "@" else [option]:
                name, _, value = line.partition(":")
                named.add(name.strip().removesuffix(";").lower())
                # "Name:" only removes the header that curl would add, and "Name;" is an empty one.
                if value.strip() or name.endswith(";"):
                    given.append((name.removesuffix(";"), value))
        return given + [each for each in implied.items() if each[0].lower() not in named]

    def _data(self) -> str | None:
        pieces = []
        for name, value in self._options:
            if name not in curl_options.DATA:
                continue
            if name == "data-urlencode":
                value = self._url_encoded(value)
            elif value.startswith("@") and name != "data-raw":
                value = self._read(value[1:])
                if name in ("data", "data-ascii"):
                    value = re.sub("[\r\n\0]", "", value)
            pieces.append(value)
        return ("" if "json" in self._last else "&").join(pieces) if pieces else None

    def _url_encoded(self, given: str) -> str:
        name, equals, value = given.partition("=")
        if not equals:
            name, at, path = given.partition("@")
            name, value = (name, self._read(path)) if at else ("", given)
        pieces = shell.VARIABLE.split(value)  # Variables' names are at the odd places.
        encoded = "".join(
            f"\ue000{piece}\ue001" if at % 2 else quote_plus(piece, errors="surrogateescape")
            for at, piece in enumerate(pieces)
        )
        return f"{name}={encoded}" if name else encoded

    def _parts(self) -> list[Json]:
        return [
            self._part(value, is_plain=name == "form-string")
            for name, value in self._options
            if name in ("form", "form-string")
        ]

    def _part(self, given: str, *, is_plain: bool) -> Json:
        name, _, value = given.partition("=")
        part: Json = {"name": self._draft.literal(name)}
        if is_plain:
            return part | {"value": self._draft.value(name, value)}
        value, *settings = re.split(r";\s*(type|filename)=", value)
        for key, setting in zip(settings[::2], settings[1::2], strict=True):
            part["content_type" if key == "type" else key] = self._draft.literal(_unquoted(setting))
        if value.startswith("@"):
            path = _unquoted(value[1:])
            kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
            return {"content_type": kind} | part | {"file": self._file(path)}
        value = self._read(_unquoted(value[1:])) if value.startswith("<") else _unquoted(value)
        return part | {"value": self._draft.value(name, value)}

    def _file(self, path: str) -> str | Json:
        """A file's whole path, or an empty stand-in for one that is not there."""
        if self._content(path) is None:
            return inline_file(Path(path).name, b"")
        return str(Path(path).expanduser().absolute())

    def _read(self, path: str) -> str:
        return (self._content(path) or b"").decode(errors="surrogateescape")

    def _content(self, path: str) -> bytes | None:
        try:
            return read_bytes(path, MAX_FILE_BYTES)
        except LabError as error:
            # A line from a manual names files that its reader has yet to make.
            if error.code != "file.not_found" or isinstance(self._draft, _AsTyped):
                raise
            self._draft.notes.warn("import.file_missing", path=path)
            return None


def _unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] == '"':
        return re.sub(r'\\(["\\])', r"\1", text[1:-1])
    return text
