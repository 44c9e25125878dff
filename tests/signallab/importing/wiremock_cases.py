"""Seeded WireMock mappings, and requests that lie on both sides of their matchers."""

import base64
import gzip
import json
import random
from typing import NamedTuple
from urllib.parse import quote, urlencode


class Ask(NamedTuple):
    method: str
    target: str
    headers: list
    body: bytes


WORDS = ["1", "01", "1.0", "ann", "Ann", "annie", "", "a b", "a@b.io", "x,y", "true", "{{n}}", "é"]
REGEXES = [".*", ".+", "[0-9]+", r"\d{2}", "^ann$", "ann.*", "(?i)ANN", "ann|1", r"[^@]+@\w+\.io"]
REGEXES += [r"\p{Alpha}+", r"[\p{Digit}.]+", r"\u0061nn", "(?!ann).*", "[a-z&&[^b]]+", r"\Qa b\E"]
PATHS = ["/users", "/users/", "/users/1", "/users/01", "/users/1/", "/users/ann", "/Users"]
PATHS += ["/users/a@b", "/users/a%40b", "/users/1/orders", "/users/1.json", "/users:search"]
URLS = {
    "url": [*PATHS, "/users?a=1", "/users?a=1&b=2", "/users?a=a%20b"],
    "urlPath": PATHS,
    "urlPattern": [r"/users\?a=.*", "/users/[0-9]+", "/users.*", "/users/?", ".*b=2", "/users/.*"],
    "urlPathPattern": ["/users/[^/]+", "^/users/([a-z]*)$", r"/users/\d+/orders|/Users", "/.*"],
    "urlPathTemplate": ["/users/{id}", "/users/{id}/orders", "/users/{id}.json", "/users/**"],
}
TYPES = ["application/json", "application/json; charset=UTF-8", "application/json; charset=utf-8"]
TYPES += ["application/json;charset=UTF-8", "text/plain", "application/xml; charset=utf-8"]
JSON_PATHS = ["$.id", "id", "$.name", "$.tags", "$.tags[0]", "$.tags[*]", "$.tags[-1]", "$.owner"]
JSON_PATHS += ["$.owner.name", "$['owner']['e-mail']", "$.owner.e-mail", "$..name", "$.items"]
JSON_PATHS += ["$.items[*].name", "$.items[0].id", "$.items[1:].id", "$.tags.length()", "$.*.name"]
JSON_TEXTS = ["$.id", "$.name", "$.tags", "$.tags[*]", "$.owner.name", "$..name", "$.items[*].id"]
JSON_TEXTS += ["$.items[?(@.id == 1)].name", "$.owner['e-mail']"]
FILTERS = ["@.id", "!@.name", "@.id == 1", "@.id == '1'", "@.id != 1", "@.id > 1", "@.id <= 1.5"]
FILTERS += ["@.name == 'ann'", '@.name != "ann"', "@.name =~ /ann.*/i", "@.name =~ /.*/"]
FILTERS += ["@.name == null", "@.id == true", "@.name in ['ann', 'a b']", "@.id nin [1, 2]"]
FILTERS += ["@.tags.size() == 2", "@.tags.length() > 0", "'ann' in @.tags", "@.tags empty true"]
FILTERS += ["@.name contains 'nn'", "@.tags contains 'ann'", "@.owner.name == 'ann'"]
FILTERS += ["@.tags[0] == 'ann'", "@.id == @.name"]
PLACEHOLDERS = ["ignore}", "ignore-element}", "any-string}", "any-number}", "regex}[a-z]+"]
XPATHS = ["/order", "//item", "/order/item", "//item[@id='1']", "/order[count(item) = 2]"]
XPATHS += ["//item[text()='ann']", "//item[2]", "/order/item[contains(., 'nn')]", "//note|//x"]
XPATHS += ["//*[local-name()='note']", "/order[item and note]", "//s:item", "//order//note"]
XML_TEXTS = ["//item/text()", "/order/item/@id", "//note/text()", "count(/order/item)"]
XML_TEXTS += ["/order/item[last()]/text()", "string(/order/note)"]
TEMPLATES = ["request.path", "request.url", "request.method", "request.path.[1]", "request.query.a"]
TEMPLATES += ["request.pathSegments.[0]", "request.query.a.[1]", "request.headers.X-Key"]
TEMPLATES += ["request.body", "{request.body}", " request.path.id ", "#if request.body}}y{{/if"]


class Case:
    """Its `mappings` and `asks` share one theme, so that a good share of the requests match."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.words = self.random.sample(WORDS, 4)
        self.documents = [self.document() for _ in range(3)]
        self.orders = [self.order() for _ in range(3)]
        themes = "url url named named text json json json json xml xml form parts scenario answer"
        self.theme = themes.split()[seed % 15]
        self.mappings = [self.mapping(at) for at in range(self.random.randint(2, 5))]
        self.asks = [getattr(self, f"ask_{self.theme}")() for _ in range(8)]

    def chance(self, share):
        return self.random.random() < share

    def some(self, make, most=2, least=1):
        return [make() for _ in range(self.random.randint(least, most))]

    def word(self):
        return self.pick(self.words)

    def mapping(self, at):
        mapping = {"request": {}, "response": {"status": 200}}
        mapping |= getattr(self, f"stub_{self.theme}")()
        mapping["response"].setdefault("headers", {})["X-Mapping"] = str(at)
        return mapping | ({"priority": self.pick([1, 5, 9])} if self.chance(0.3) else {})

    def matcher(self, depth=0):
        kinds = ["equalTo"] * 4 + ["contains", "matches", "matches", "doesNotMatch"]
        kind = self.pick([*kinds, "doesNotContain", "absent", *["and", "or", "not"] * (depth < 2)])
        if kind in ("and", "or"):
            return {kind: self.some(lambda: self.matcher(depth + 1), 3, 2)}
        if kind in ("not", "absent"):
            return {kind: kind == "absent" or self.matcher(depth + 1)}
        if "atch" in kind:
            return {kind: self.pick(REGEXES)}
        any_case = {"caseInsensitive": True} if kind == "equalTo" and self.chance(0.2) else {}
        return {kind: self.word(), **any_case}

    def of_values(self):
        if self.chance(0.2):
            return {self.pick(["hasExactly", "includes"]): self.some(self.matcher)}
        return self.matcher()

    def pairs(self, *names):
        return [(name, word) for name in names for word in self.some(self.word, 2, 0)]

    def post(self, body, kind):
        return Ask("POST", "/in", [("Content-Type", kind)], body.encode())

    def stub_url(self):
        key = self.pick(list(URLS))
        request = {"method": self.pick(["GET", "GET", "ANY", "POST"]), key: self.pick(URLS[key])}
        if "{id}" in request[key] and self.chance(0.6):
            kind = self.pick(["equalTo", "matches", "doesNotMatch", "contains"])
            value = self.pick(REGEXES if "atch" in kind else ["1", "a@b", "ann"])
            request["pathParameters"] = {"id": {kind: value}}
        return {"request": request}

    def ask_url(self):
        named = [
            each["request"].get("urlPath") or each["request"].get("url") for each in self.mappings
        ]
        target = self.pick([self.pick(named) or self.pick(PATHS), self.pick(URLS["url"])])
        query = "" if "?" in target else self.pick(["", "", "", "?", "?b=2"])
        return Ask(self.pick(["GET", "GET", "GET", "POST", "HEAD"]), target + query, [], b"")

    def stub_named(self):
        login = {"username": "ann", "password": self.word()}
        kind = self.pick(["equalTo", "equalTo", "contains"])
        content_type = {kind: self.pick(TYPES if kind == "equalTo" else ["json", "UTF-8"])}
        options = [
            {"queryParameters": {self.pick(["a", "token"]): self.of_values()}},
            {"headers": {self.pick(["X-Key", "x-key"]): self.of_values()}},
            {"cookies": {"session": self.matcher()}},
            {"headers": {"Content-Type": content_type}},
            {"basicAuthCredentials": login},
        ]
        return {"request": {"urlPath": "/in"} | self.pick(options) | self.pick([{}, {}, *options])}

    def ask_named(self):
        headers = [pair for pair in self.pairs("X-Key") if pair[1].isascii()]
        # One cookie at most, as a browser sends, and without what RFC 6265 forbids in a value.
        value = self.pick(["{}", '"{}"']).format(quote(self.word(), safe="@{}"))
        cookies = [f"session={value}"] * self.chance(0.8)
        login = base64.b64encode(f"ann:{self.word()}".encode()).decode()
        headers += [("Cookie", "; ".join(["theme=dark", *cookies]))]
        headers += [("Authorization", f"Basic {login}"), ("Content-Type", self.pick(TYPES))]
        query = urlencode(self.pairs("a", "token"), **self.pick([{}, {"quote_via": quote}]))
        return Ask("GET", f"/in?{query}", headers, b"")

    def stub_text(self):
        binary = {"binaryEqualTo": base64.b64encode(b"ann").decode()}
        return {
            "request": {
                "bodyPatterns": self.some(lambda: self.pick([binary, *[self.matcher()] * 5]))
            }
        }

    def ask_text(self):
        return self.post(self.word() + self.pick(["", "", "", "\nann"]), "text/plain")

    def document(self):
        def thing():
            fields = {"id": self.pick([1, 1, 2, 1.5, "1", True]), "name": self.pick(names)}
            return {key: value for key, value in fields.items() if self.chance(0.8)}

        names = [*self.words, "ann", "ann"]
        more = {
            "tags": self.some(lambda: self.pick(names), 3, 0),
            "owner": thing() | ({"e-mail": self.word()} if self.chance(0.5) else {}),
            "items": self.some(thing, 3, 0),
            "password": self.word(),
        }
        return thing() | {key: value for key, value in more.items() if self.chance(0.7)}

    def changed(self, value, replace):
        """With members dropped, shuffled or replaced here and there."""
        if isinstance(value, dict):
            return {k: self.changed(v, replace) for k, v in value.items() if self.chance(0.93)}
        if isinstance(value, list):
            items = [self.changed(each, replace) for each in value if self.chance(0.93)]
            return self.random.sample(items, len(items)) if self.chance(0.4) else items
        return replace() if self.chance(0.1) else value

    def equal_json(self, value):
        value = self.changed(value, lambda: "${json-unit." + self.pick(PLACEHOLDERS))
        options = {key: self.chance(0.6) for key in ("ignoreArrayOrder", "ignoreExtraElements")}
        return {"equalToJson": self.pick([value, json.dumps(value, indent=1)]), **options}

    def json_pattern(self):
        test = self.pick([" && ", " || "]).join(self.some(lambda: self.pick(FILTERS)))
        start = self.pick(["$", "$", "$.", "$..", "$.items", "$.owner", "$..items"])
        document = self.pick(self.documents)
        key = self.pick(["tags", "owner", "items"])
        paths = [
            self.pick(JSON_PATHS),
            f"{start}[?({test})]",
            f"{start}[?({test})]{self.pick(['', '.name'])}",
            {"expression": self.pick(JSON_TEXTS), **self.matcher()},
            {"expression": f"$.{key}", **self.equal_json(document.get(key, []))},
            {"expression": "$.tags.size()", "equalTo": self.pick("012")},
        ]
        pattern = self.pick(
            [*[self.equal_json(document)] * 3, *({"matchesJsonPath": e} for e in paths)]
        )
        return {"not": pattern} if self.chance(0.1) else pattern

    def stub_json(self):
        return {"request": {"method": "POST", "bodyPatterns": self.some(self.json_pattern)}}

    def json_text(self):
        document = self.pick(self.documents)
        changed = self.changed(document, lambda: self.pick([*self.words, 1]))
        value = self.pick([document, document, changed, changed, changed | {"name": None}])
        return json.dumps(value, ensure_ascii=self.chance(0.5))

    def ask_json(self):
        odd = self.pick(["", "no json", "{}", f"[{self.json_text()}]"])
        return self.post(odd if self.chance(0.1) else self.json_text(), "application/json")

    def order(self):
        items = self.some(lambda: ("item", self.pick("12"), self.pick([self.word(), "ann"])), 3, 0)
        return items + [("note", "", self.word())] * self.chance(0.6)

    def xml(self):
        prefix, declared = self.pick(
            [("", "")] * 3 + [("", " xmlns='u:s'"), ("s:", " xmlns:s='u:s'")]
        )
        children = [
            f"<{prefix}{tag}{f' id={key!r}' * bool(key)}>{text}</{prefix}{tag}>"
            for tag, key, text in self.pick([self.order(), *self.orders, *self.orders])
        ]
        if self.chance(0.3):
            self.random.shuffle(children)
        inner = self.pick(["", "\n  ", "<!-- a -->"]).join(children)
        start = self.pick(["", '<?xml version="1.0" encoding="UTF-8"?>\n'])
        return f"{start}<{prefix}order{declared}>{inner}</{prefix}order>"

    def xml_pattern(self):
        namespaces = {"xPathNamespaces": {"q": "u:s"}}
        open_ended = self.xml().replace(">ann<", ">${xmlunit.ignore}<")
        return self.pick(
            [
                {"equalToXml": self.xml()},
                {"equalToXml": open_ended, "enablePlaceholders": True},
                *[{"matchesXPath": self.pick(XPATHS)}] * 2,
                {
                    "matchesXPath": self.pick(["/q:order/q:item", "//q:note", "//item"]),
                    **namespaces,
                },
                *[{"matchesXPath": {"expression": self.pick(XML_TEXTS), **self.matcher()}}] * 2,
            ]
        )

    def stub_xml(self):
        return {"request": {"bodyPatterns": [self.xml_pattern()]}}

    def ask_xml(self):
        return self.post(self.xml() if self.chance(0.9) else self.pick(["", "<a"]), "text/xml")

    def stub_form(self):
        fields = {"password": self.of_values(), "data": self.json_pattern()}
        name = self.pick(list(fields))
        return {"request": {"formParameters": {name: fields[name]}}}

    def ask_form(self):
        kind = self.pick([*["application/x-www-form-urlencoded"] * 6, "text/plain"])
        return self.post(urlencode([*self.pairs("password"), ("data", self.json_text())]), kind)

    def stub_parts(self):
        def pattern():
            name = self.pick(["file", "meta"])
            options = {
                "name": name,
                "fileName": "a.txt" if self.chance(0.2) else None,
                "matchingType": self.pick(["ANY", "ANY", "ALL"]),
                "headers": self.pick(
                    [
                        {"Content-Disposition": {"contains": f'name="{name}"'}},
                        {"Content-Type": self.pick([{"contains": "json"}, {"absent": True}])},
                    ]
                ),
                "bodyPatterns": [self.pick([self.matcher(), self.json_pattern()])],
            }
            return {key: value for key, value in options.items() if value and self.chance(0.7)}

        return {"request": {"multipartPatterns": self.some(pattern)}}

    def ask_parts(self):
        options = [
            f'name="file"; filename="{self.pick("ab")}.txt"\r\n\r\n{self.word()}',
            f'name="meta"\r\nContent-Type: application/json\r\n\r\n{self.json_text()}',
            f'name="note"\r\n\r\n{self.word()}',
        ]
        parts = self.random.sample(options, self.random.randint(1, 3))
        body = "".join(f"--B\r\nContent-Disposition: form-data; {each}\r\n" for each in parts)
        if self.chance(0.1):
            return self.ask_text()
        return self.post(f"{body}--B--\r\n", "multipart/form-data; boundary=B")

    def stub_scenario(self):
        states = ["Started", "Started", "1", "01", None]
        scenario = {
            "scenarioName": self.pick(["v1.cart", "v1.cart", "v1_cart", "To do"]),
            "requiredScenarioState": self.pick(states),
            "newScenarioState": self.pick(states[1:]),
        }
        request = {"request": {"url": self.pick(["/a", "/b"])}}
        return request | {key: value for key, value in scenario.items() if value}

    def ask_scenario(self):
        return Ask("GET", self.pick(["/a", "/b"]), [], b"")

    def stub_answer(self):
        packed = base64.b64encode(gzip.compress(self.word().encode(), mtime=0)).decode()
        template = "".join(self.some(lambda: f"<{{{{{self.pick(TEMPLATES)}}}}}>", 3))
        templated = {"transformers": ["response-template"]}
        options = [
            {"body": self.word(), "headers": {"Set-Cookie": ["a=1", "b=2"], "X-N": "{{n}}"}},
            {"body": "é", "headers": {"Content-Type": "text/plain; charset=ISO-8859-1"}},
            {"jsonBody": self.pick(self.documents), "headers": {"Content-Type": TYPES[0]}},
            {"jsonBody": self.pick([[], "text", 0, [1.5, None]])},
            {"base64Body": packed, "headers": {"Content-Encoding": "gzip"}},
            {"base64Body": "AP8=", "fixedDelayMilliseconds": 1},
            {"bodyFileName": "page.html"},
            {"body": "abcdé", "chunkedDribbleDelay": {"numberOfChunks": 2, "totalDuration": 2}},
            {"body": template},
            *[{"body": template, **templated}] * 2,
            {"jsonBody": {"at": template}, "headers": {"Location": "{{request.url}}"}, **templated},
        ]
        status = self.pick([200, 200, 201, 204, 302, 404, 503])
        request = {"urlPathTemplate": self.pick(["/users/{id}", "/users/{id}/orders", "/{id}/1"])}
        return {"request": request, "response": {"status": status, **self.pick(options)}}

    def ask_answer(self):
        path = self.pick(["/users/1", "/users/a%40b", "/users/2/orders", "/a/1"])
        target = f"{path}?{urlencode(self.pairs('a'))}".removesuffix("?")
        return Ask(
            "POST",
            target,
            [("X-Key", "k"), ("X-Key", "again")] * self.chance(0.7),
            self.word().encode(),
        )
