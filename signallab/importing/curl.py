"""curl command lines, as the requests that curl would send."""

import re
from contextlib import suppress
from itertools import zip_longest
from pathlib import PurePath
from urllib.parse import quote, unquote

from signallab.documents import field_rules
from signallab.errors import LabError
from signallab.importing import ImportOptions, curl_globs, curl_options
from signallab.importing.curl_bodies import Bodies, as_bytes
from signallab.importing.curl_draft import AsTyped, CurlDraft
from signallab.importing.journey import FORM, inline_file, split_url
from signallab.importing.loose import Json, Notes, Pairs, header
from signallab.importing.shell import Shell
from signallab.network.addresses import parse_url, with_scheme
from signallab.problems import Problem

#: The start of a curl line or of a script that has one, after any comments and a prompt.
START = re.compile(
    r"\s*+(?:(?:#|```)[^\n]*+\s*+)*+(?:[$>%]\s*+)?"
    r"(?:(?:\w++=|(?:export|readonly|set|for|echo|printf|cat|sudo|time) |/usr/bin/).*?\b)?"
    r"curl(?:\.exe)?\s",
    re.IGNORECASE | re.DOTALL,
)

_KNOWN = frozenset(
    (*curl_options.CARRIED_VALUES, *curl_options.CARRIED_FLAGS)
    + (*curl_options.HARMLESS_VALUES, *curl_options.HARMLESS_FLAGS)
)
_MAX_TIMEOUT_MS = 120_000
#: `HOST:PORT:`, and where to connect instead. `--connect-to` may leave any of them empty.
_DETOUR = re.compile(r"\+?(\[.*?\]|[^:]*):([0-9]*):(\[.*?\]|[^:,]*)(?::([0-9]*))?")


def curl_journey(lines: str, draft: CurlDraft) -> Json:
    """A step for each request in these lines."""
    script = _Script(lines, draft)
    host = split_url(draft.params.get("base", ""))[0].partition("://")[2]
    document = draft.document(f"curl {host}", draft.steps)
    return document if script.has_jar else document | {"cookies": False}


def curl_request(line: str) -> tuple[Json, list[Problem]]:
    """The one request of a curl line, for a load, with warnings of what was left out."""
    draft = AsTyped(ImportOptions(), Notes())
    _Script(line, draft)
    if len(draft.steps) > 1:
        raise LabError("curl.several", size=len(draft.steps))
    request = draft.steps[0]["request"]
    headers = [list(each) for each in field_rules.pairs(request.get("headers", []))]
    return request | {"headers": headers}, draft.notes.warnings


class _Script:
    """Adds the steps of some lines to the draft."""

    def __init__(self, lines: str, draft: CurlDraft) -> None:
        self._draft = draft
        #: curl keeps cookies only in the files that it is told to, and a journey in one jar.
        self._jars: set[str] = set()
        self.has_jar = False
        Shell(draft, self._curl).run(lines)
        if not any(step["type"] == "http" for step in draft.steps):
            raise LabError("curl.no_url")

    def _curl(self, words: list[str], stdin: str | None) -> bool:
        draft, sent = self._draft, 0
        for options in curl_options.transfers_in(words):
            transfer = _Transfer(options, stdin, draft)
            self._follow_cookies(transfer)
            for url, upload in transfer.urls():
                draft.steps.append(draft.step(transfer.request(url, upload)))
                curl_globs.within_limit(len(draft.steps))
                sent += 1
        return sent == 1 and curl_options.PRINTING.isdisjoint(dict(options))

    def _follow_cookies(self, transfer: "_Transfer") -> None:
        notes = self._draft.notes
        read = {each for each in transfer.all("cookie") if not transfer.is_cookie_text(each)}
        written = transfer.all("cookie-jar")
        if written and self._jars.isdisjoint(read) and self._draft.steps:
            self._draft.steps.append({"type": "clear_cookies"})  # A new jar begins.
        elif self.has_jar and self._jars.isdisjoint(read):
            notes.warn("import.jar_shared")
        self._jars.update(written)
        if read - self._jars - {""} or (read and len(read) < len(transfer.all("cookie"))):
            notes.left_out("--cookie FILE")
        self.has_jar |= bool(read or self._jars)


class _Transfer:
    """The URLs that share one set of options."""

    def __init__(self, options: curl_options.Options, stdin: str | None, draft: CurlDraft) -> None:
        self._draft = draft
        self._options = options
        self._bodies = Bodies(options, stdin, draft)
        #: Each option's last value.
        self._last = dict(options)
        self._unknown = [name for name in self._last if name not in _KNOWN]
        for name in self._unknown:
            draft.notes.left_out(f"--{name}" if len(name) > 1 else f"-{name}")

    def all(self, wanted: str) -> list[str]:
        """Every value of an option."""
        return [value for name, value in self._options if name == wanted]

    def is_cookie_text(self, value: str) -> bool:
        """Whether a value of `--cookie` holds cookies, and does not name a file."""
        return "=" in value or bool(self._draft.placeholders_in(value))

    def urls(self) -> list[tuple[str, str]]:
        """Each URL, with the file that is uploaded to it if there is one."""
        urls = self.all("url")
        if self._unknown:  # Beside a whole URL, a bare word may be the value of such an option.
            urls = [url for url in urls if "://" in url] or urls
        uploads = self.all("upload-file")[: len(urls)]
        return [
            (each, file)
            for url, upload in zip_longest(urls, uploads, fillvalue="")
            for file in self._globbed(upload)
            for each in self._globbed(url)
        ]

    def request(self, url: str, upload: str) -> Json:
        """The `request` of the step for one URL."""
        draft, last = self._draft, self._last
        data, parts = self._bodies.data(), self._bodies.parts()
        url = self._whole_url(url, upload, data if "get" in last else None)
        data = None if "get" in last else data
        has_form = data is not None or bool(parts)
        method = "PUT" if upload else "POST" if has_form else "GET"
        method = last.get("request") or ("HEAD" if "head" in last else method)
        headers, removed = self._headers(has_data=data is not None)
        kind = header(headers, "content-type").strip().lower()
        if parts and kind == "multipart/form-data":
            headers = [each for each in headers if each[0].lower() != "content-type"]
        elif parts and (kind or "content-type" in removed):
            draft.sent_otherwise(f"--form, Content-Type: {kind}", "form-data")
        if "range" in last and (has_form or upload):
            draft.sent_otherwise("Content-Range", "Range")
        if upload and not self._bodies.is_on_disk(upload):
            data = self._bodies.read(upload)
        binary = as_bytes(data or "")
        request = draft.request(method, url, headers, None if binary else data)
        request["method"] = draft.literal(method.upper())
        if method != method.upper():
            draft.sent_otherwise(method, method.upper())
        if binary:
            request["body_file"] = inline_file("body", binary)
        elif upload and data is None:
            request["body_file"] = draft.file(upload)
        elif parts:
            request["multipart"] = parts
        if omitted := sorted(removed & {"accept", "user-agent"}):
            request["omit_headers"] = omitted
        if "location" not in last:
            request["follow_redirects"] = False
        elif "request" in last and upload:
            draft.notes.left_out(f"--location --request {method}")
        elif "request" in last and (has_form or method not in ("GET", "HEAD")):
            request["redirect_method"] = "same"
        if "authorization" not in removed and not header(headers, "authorization"):
            request |= self._login()
        return request | self._connection(url)

    def _globbed(self, given: str) -> list[str]:
        if "globoff" in self._last:
            return [given]
        found = curl_globs.expanded(given)
        if not found:
            brackets = "".join(dict.fromkeys(re.findall(r"[\[\]{}]", given)))
            self._draft.notes.warn("curl.as_it_stands", what=brackets)
        return found or [given]

    def _whole_url(self, url: str, upload: str, data: str | None) -> str:
        url, mark, query = url.partition("#")[0].partition("?")
        path = split_url(url)[2]
        # curl itself encodes the letters outside ASCII in a path.
        self._draft.warn_of_encoding(re.sub(r"[^\0-~]", "", path) + query + (data or ""))
        if upload and upload != "-" and not path.rpartition("/")[2]:
            name = quote(PurePath(upload).name, errors="surrogateescape")
            url += name if path else f"/{name}"
        added = [
            each[1:] if each.startswith("+") else self._bodies.url_encoded(each)
            for each in self.all("url-query")
        ]
        if added or data is not None:  # With -G, the data takes the place of --url-query.
            added = added if data is None else [data]
            mark, query = "", "&".join([query, *added] if query else added)
        return f"{url}?{query}" if mark or query else url

    def _login(self) -> Json:
        draft, last = self._draft, self._last
        if "user" not in last:
            return {}
        name, colon, password = last["user"].partition(":")
        auth = draft.login("digest" if "digest" in last else "basic", name, password)
        if not colon:  # curl would ask for it.
            auth["password"] = f"{{{{{draft.secrets.named('password')}}}}}"
        elif not password:  # Some services take their key as the user's name.
            auth["username"] = draft.value("api_key", name)
        return {"auth": auth}

    def _connection(self, url: str) -> Json:
        last = self._last
        settings: Json = {}
        with suppress(KeyError, ValueError, OverflowError):
            asked_ms = round(float(last["max-time"]) * 1000)  # To curl, 0 means no limit.
            settings["timeout_ms"] = min(asked_ms, _MAX_TIMEOUT_MS) or _MAX_TIMEOUT_MS
            if settings["timeout_ms"] != asked_ms:
                longest = f"--max-time {_MAX_TIMEOUT_MS // 1000}"
                self._draft.sent_otherwise(f"--max-time {last['max-time']}", longest)
        files = {"cacert": "ca_file", "cert": "cert_file", "key": "key_file"}
        tls: Json = {"verify": False} if "insecure" in last else {}
        for option in files.keys() & last.keys():
            path = last[option].partition(":")[0]  # A password may follow a certificate's path.
            file = self._draft.file(path)
            if isinstance(file, str):
                tls[files[option]] = file
        if "http2-prior-knowledge" in last or "http2" in last:
            settings["version"] = "2" if "http2-prior-knowledge" in last else "auto"
        way = {
            "tls": dict(sorted(tls.items())),
            "proxy": self._proxy(),
            "connect_to": self._connect_to(url),
        }
        return settings | {key: value for key, value in way.items() if value}

    def _proxy(self) -> str:
        draft, given = self._draft, self._last.get("proxy", "")
        origin, user, _, _ = split_url(given)
        scheme, _, address = origin.partition("://")
        if scheme.lower() != "http":
            draft.notes.left_out(f"--proxy {scheme}://")
        if scheme.lower() != "http" or not address:
            return ""
        if not (re.search(r":[0-9]+\Z", address) or draft.placeholders_in(address)):
            address += ":1080"  # That is curl's default for every kind of proxy.
        login = self._last.get("proxy-user", user)
        name, _, password = map(unquote, login.partition(":"))
        secret = draft.find("proxy password", password)
        written = [
            draft.literal(draft.encoded(each, _quoted, "urlencode")) for each in (name, password)
        ]
        if secret:
            written[1] = f"{{{{urlencode({secret})}}}}"
        return (f"http://{':'.join(written)}@" if login else "") + draft.literal(address)

    def _connect_to(self, url: str) -> str:
        """Where to connect, or "". `--connect-to` applies first, and then `--resolve`."""
        try:
            asked = parse_url(with_scheme(url), "http", "https")
        except LabError:  # A variable names the host, so no rule can be matched.
            for option in {"connect-to", "resolve"} & self._last.keys():
                self._draft.notes.left_out(f"--{option}")
            return ""
        start = host, port = asked.host, str(asked.port)
        for option in ("connect-to", "resolve"):
            for rule in filter(None, map(_DETOUR.match, self.all(option))):
                if rule[1].strip("[]").lower() in ("", "*", host) and rule[2] in ("", port):
                    host, port = rule[3].strip("[]") or host, rule[4] or port
                    break
        target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        return "" if (host, port) == start else self._draft.literal(target)

    def _headers(self, *, has_data: bool) -> tuple[Pairs, set[str]]:
        """The headers to send, and the names of curl's default headers that were removed."""
        given, removed = [], set()
        for option in self.all("header"):
            is_file = option.startswith("@")
            for line in self._bodies.read(option[1:]).splitlines() if is_file else [option]:
                name, colon, value = line.partition(":")
                # "Name:" only removes the header that curl would add, and "Name;" is an empty one.
                if value.strip() or (name.endswith(";") and not colon):
                    given.append((name.removesuffix(";"), value))
                elif colon:
                    removed.add(name.lower())
                elif self._draft.placeholders_in(line):
                    self._draft.notes.left_out(f"--header {self._draft.shown(line)}")
        implied = self._implied_headers(has_data=has_data)
        if implied.get("User-Agent") == "":
            removed.add("user-agent")
        named = {name.lower() for name, _ in given}
        given += [(k, v) for k, v in implied.items() if v and k.lower() not in named | removed]
        return given, removed - named

    def _implied_headers(self, *, has_data: bool) -> dict[str, str]:
        last, implied = self._last, {}
        if "user-agent" in last:
            implied["User-Agent"] = last["user-agent"]
        if "referer" in last:
            implied["Referer"] = last["referer"].removesuffix(";auto")
            if last["referer"].endswith(";auto") and "location" in last:
                self._draft.notes.left_out("--referer ;auto")
        if "json" in last:
            implied |= dict.fromkeys(("Content-Type", "Accept"), "application/json")
        elif has_data:
            implied["Content-Type"] = FORM
        if "compressed" in last:
            implied["Accept-Encoding"] = "deflate, gzip, br, zstd"
        if "range" in last:
            implied["Range"] = f"bytes={last['range']}" + "-" * last["range"].isdecimal()
        if "oauth2-bearer" in last:
            implied["Authorization"] = f"Bearer {last['oauth2-bearer']}"
        elif len(last.get("user", "")) == 1 and self._draft.placeholders_in(last["user"]):
            # One variable holds both the name and the password.
            implied["Authorization"] = f"Basic {self._draft.encoded(last['user'], str, 'base64')}"
        implied["Cookie"] = "; ".join(filter(self.is_cookie_text, self.all("cookie")))
        return implied


def _quoted(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")
