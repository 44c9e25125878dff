"""The `request` of a WireMock mapping, as a route without its responses."""

import base64
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from signallab.importing.conditions import (
    Condition,
    Unsupported,
    all_of,
    any_of,
    checked_regex,
    opposite,
    test,
    where,
)
from signallab.importing.loose import Json, Notes, obj, objects, text
from signallab.importing.recorded import route_path, template_path
from signallab.importing.wiremock_matchers import kind_of, takes_absence, value_condition
from signallab.importing.wiremock_regexes import translated, whole_regex
from signallab.templating.matching import holds
from signallab.text import compact_json, cut

#: Of several, WireMock takes the first of these.
_URLS = ("url", "urlPattern", "urlPath", "urlPathPattern", "urlPathTemplate")
_NAMED = {"queryParameters": "query", "headers": "header", "cookies": "cookie"}
_NAMED |= {"formParameters": "form", "pathParameters": "param"}
_VARIABLE = re.compile(r"\{([^{}/]*)\}")
#: WireMock's server, Jetty, takes these in any case, and passes them on as they are spelt here.
_USUAL_TYPE = re.compile(
    r"(?:text/(?:plain|html|xml|json)|application/(?:json|x-www-form-urlencoded))"
    r"(?:; ?charset=(?:UTF-8|ISO-8859-1))?"
)
#: WireMock drops a `?` that nothing follows.
_HAS_QUERY = test("url", "", "matches", r"\?.")
_TIME_WITH_OFFSET = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+\+\d\d:\d\d")


class RequestPattern:
    """`condition` is what the `route` must have under `when`."""

    def __init__(self, request: Json, notes: Notes) -> None:
        self._notes = notes
        #: Whether it lost a matcher, and so takes more requests than it did.
        self.is_widened = False
        method = text(request.get("method")) or "ANY"
        self.route: Json = {"method": method, "path": "/*", "exact": True}
        if method == "GET_OR_HEAD":
            self.route |= {"method": "GET", "exact": False}
        self._url_key = next((key for key in _URLS if request.get(key) is not None), "")
        self._url = text(request.get(self._url_key))
        conditions = [self._kept(make, what) for what, make in self._parts(request)]
        self.condition = all_of(method == method.upper(), *conditions)

    @property
    def variables(self) -> dict[str, int]:
        """The position of each segment of a path template that is a variable, by its name."""
        segments = self._url.split("/")[1:] if self._url_key == "urlPathTemplate" else []
        return {e[1:-1]: at for at, e in enumerate(segments) if _VARIABLE.fullmatch(e)}

    def _parts(self, request: Json) -> Iterator[tuple[str, Callable[[], Condition]]]:
        """For each part of the request, its name and a function that makes its condition."""
        yield self._url_key, self._of_url
        for key, given in request.items():
            if key in _NAMED:
                for name, matcher in obj(given).items():
                    yield f"{key} {name}", partial(self._named, _NAMED[key], name, obj(matcher))
            elif key in ("bodyPatterns", "multipartPatterns"):
                make = self._of_body if key == "bodyPatterns" else self._of_parts
                yield from ((key, partial(make, each)) for each in objects(given))
            elif key in ("basicAuthCredentials", "basicAuth"):
                yield key, partial(_basic_login, obj(given))
            elif key not in ("method", *_URLS) and given is not None:
                yield key, partial(self._of_connection, key, given)

    def _kept(self, make: Callable[[], Condition], place: str) -> Condition:
        try:
            return make()
        except Unsupported as lost:
            self.is_widened = True
            self._notes.warn("wiremock.wider", what=cut(f"{place} {lost}".strip(), 100))
            return True

    def _of_url(self) -> Condition:
        key, url = self._url_key, self._url
        if key.endswith("Pattern"):
            self.route["path"] = _folder_of(url)
            of_path, of_url = (test(on, "", "matches", whole_regex(url)) for on in ("path", "url"))
            if key == "urlPathPattern":
                return of_path
            return any_of(all_of(_HAS_QUERY, of_url), all_of(opposite(_HAS_QUERY), of_path))
        if not url.startswith("/") or (key != "url" and "?" in url):
            return not key
        if key == "urlPathTemplate":
            is_plain = self.route["exact"] and not re.search("[*:]", url)
            self.route["path"] = (
                template_path(url) if is_plain else _folder_of(url.partition("{")[0])
            )
            return is_plain or self._path_with("", "")
        path = url.partition("?")[0]
        is_plain = route_path(path) == path
        self.route["path"] = path if is_plain else _folder_of(path)
        if key == "url":  # It takes this very query, or none.
            if path == url:
                return test("url", "", "matches", rf"^{re.escape(url)}\??$")
            return test("url", "", "is", url)
        return (is_plain and self.route["exact"]) or test("path", "", "is", path)

    def _path_with(self, name: str, pattern: str) -> Condition:
        """The path template, with a regex for one variable. WireMock does not decode a path."""
        pieces = _VARIABLE.split(self._url)  # The names are at the odd places.
        pieces[::2] = [re.escape(each).replace(r"\*\*", ".*") for each in pieces[::2]]
        pieces[1::2] = [f"(?:{pattern})" if each == name else "[^/]+" for each in pieces[1::2]]
        return test("path", "", "matches", checked_regex(f"^{''.join(pieces)}$", pattern))

    def _of_variable(self, name: str, matcher: Json) -> Condition:
        kind = kind_of(matcher)
        given = matcher[kind]
        if f"{{{name}}}" not in self._url:
            raise Unsupported(kind)
        match kind:
            case "equalTo":
                flags = "i" if matcher.get("caseInsensitive") else ""
                return self._path_with(name, f"(?{flags}:{re.escape(text(given))})")
            case "contains" | "doesNotContain":
                found = self._path_with(name, f"[^/]*{re.escape(text(given))}[^/]*")
            case "matches" | "doesNotMatch":
                pattern = re.sub(r"^\^|(?<!\\)\$$", "", text(given))
                if re.search(r"(?<![\\\[])[$^]", pattern):  # It would not mean the variable's end.
                    raise Unsupported(f"{kind} {given}")
                found = self._path_with(name, translated(pattern))
            case "and" | "or":
                inner = [self._of_variable(name, each) for each in objects(given)]
                return all_of(*inner) if kind == "and" else any_of(*inner)
            case "not":
                return opposite(self._of_variable(name, obj(given)))
            case _:
                raise Unsupported(kind)
        return opposite(found) if kind.startswith("does") else found

    def _named(self, on: str, name: str, matcher: Json) -> Condition:
        if on == "param":
            return self._of_variable(name, matcher)
        if on == "header" and name.lower() == "content-type":
            matcher = self._for_any_case(matcher)
        if on == "query" and _TIME_WITH_OFFSET.fullmatch(text(matcher.get("equalTo"))):
            matcher = {"or": [matcher, {"equalTo": matcher["equalTo"].replace("+", " ")}]}
        if '"equalTo":""' in compact_json(matcher):  # WireMock misses it among several values.
            self._notes.warn("wiremock.rough", what=cut(f'{name} equalTo ""', 100))
        found, is_optional = self._of_values(on, name, matcher)
        if on == "cookie":  # Only `absent` itself passes without the cookie.
            is_optional = "absent" in matcher
        is_absent: Condition = test(on, name, "absent")
        if on == "form":
            is_form = test(
                "header", "Content-Type", "contains", "application/x-www-form-urlencoded"
            )
            found, is_absent = all_of(is_form, found), any_of(opposite(is_form), is_absent)
        return any_of(is_optional and is_absent, found)

    def _of_values(self, on: str, name: str, matcher: Json) -> tuple[Condition, bool]:
        """What a name that is there must meet, and whether it may be absent."""
        several = objects(matcher.get("hasExactly") or matcher.get("includes"))
        tests = [where(on, name, value_condition(e, self._notes)) for e in several or [matcher]]
        count = "hasExactly" not in matcher or test(on, name, "count", str(len(several)))
        return all_of(count, *tests), not several and takes_absence(matcher)

    def _for_any_case(self, matcher: Json) -> Json:
        """Adapt a `Content-Type` matcher. WireMock's server respells usual types, and ours does
        not."""
        kind = kind_of(matcher) if "includes" not in matcher and "hasExactly" not in matcher else ""
        given = matcher.get(kind)
        if kind in ("and", "or"):
            return {kind: [self._for_any_case(each) for each in objects(given)]}
        if kind == "not":
            return {kind: self._for_any_case(obj(given))}
        given = text(given)
        if kind == "equalTo" and (matcher.get("caseInsensitive") or _USUAL_TYPE.fullmatch(given)):
            return matcher | {"caseInsensitive": True}
        is_usual = kind != "equalTo" or re.fullmatch(_USUAL_TYPE.pattern, given, re.IGNORECASE)
        if not (is_usual and re.search("(?i)utf-8|iso-8859-1", given)):
            return matcher
        self._notes.warn("wiremock.rough", what=cut(f"Content-Type {kind} {given}", 100))
        if kind == "equalTo":
            return matcher | {"caseInsensitive": True}
        pattern = f".*{re.escape(given)}.*" if "ontain" in kind else given
        return {"doesNotMatch" if kind.startswith("does") else "matches": f"(?i){pattern}"}

    def _of_body(self, matcher: Json) -> Condition:
        """The condition for a body matcher. To WireMock, an empty body is absent."""
        found = value_condition(matcher, self._notes)
        if isinstance(found, dict) and not takes_absence(matcher) and _fails_when_empty(found):
            return found | ({"on": "body"} if found["on"] == "value" else {})
        is_absent = takes_absence(matcher) and test("body", "", "absent")
        return any_of(is_absent, where("body", "", found))

    def _of_parts(self, pattern: Json) -> Condition:
        """WireMock ignores `name`, and also `fileName` where that stands alone."""
        tests = [value_condition(e, self._notes) for e in objects(pattern.get("bodyPatterns"))]
        for name, matcher in obj(pattern.get("headers")).items():
            found, is_optional = self._of_values("header", name, obj(matcher))
            tests.append(any_of(is_optional and test("header", name, "absent"), found))
        if tests and pattern.get("fileName"):
            named = f"filename={compact_json(text(pattern['fileName']))}"
            tests.append(test("header", "Content-Disposition", "contains", named))
        if pattern.get("matchingType") != "ALL":
            return where("multipart", "", all_of(*tests))
        has_other = where("multipart", "", opposite(all_of(*tests)))
        return all_of(test("multipart", "", "present"), opposite(has_other))

    def _of_connection(self, key: str, given: Any) -> Condition:
        host = obj(given).get("equalTo")
        if key == "host" and host and not given.get("caseInsensitive"):
            return test("header", "Host", "matches", f"^{re.escape(text(host))}(?::[0-9]+)?$")
        raise Unsupported("")


def _fails_when_empty(condition: Json) -> bool:
    """Whether the condition is a single test that an empty body cannot pass."""
    op, value = condition.get("op"), condition.get("value", "")
    if op in ("contains", "matches"):
        return not holds("", op, value)
    return "on" in condition and (op != "is" or bool(value))


def _folder_of(pattern: str) -> str:
    """A route's path that takes at least all that a regex does, so that routing can narrow down."""
    fixed = re.match(r"\^?((?:/[\w-]+)*)/(?![*?{])", pattern, re.ASCII)
    return f"{fixed[1]}/*" if fixed and "|" not in pattern else "/*"


def _basic_login(given: Json) -> Condition:
    login = f"{text(given.get('username'))}:{text(given.get('password'))}"
    encoded = base64.b64encode(login.encode(errors="replace")).decode()
    return test("header", "Authorization", "matches", f"^(?i:Basic) {re.escape(encoded)}$")
