"""The usual statements of Postman's scripts, as steps: setting a variable, and checking an answer.

No JavaScript is run. A statement of any other form is a warning that names its line.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from signallab.importing import javascript
from signallab.importing.javascript import STRING, Unknown
from signallab.importing.loose import Json, member_path
from signallab.importing.postman_variables import SCOPES, PostmanDraft


class AnswerPart(NamedTuple):
    """A part of the answer, by an extract step's `from` and `expr`, or else its `latency`."""

    source: str
    expr: str = ""


class PlainValue(NamedTuple):
    """Any other value, as it would be written into a request."""

    text: str
    is_string: bool = True


Value = AnswerPart | PlainValue

_SCOPE = rf"pm\.(?P<scope>{'|'.join(SCOPES)})"
_OLD_SCOPES = {"Environment": "environment", "Global": "globals"}
_STATUS = AnswerPart("status")
_PARTS = {
    **dict.fromkeys(("pm.response.text()", "responseBody"), AnswerPart("body")),
    **dict.fromkeys(("pm.response.code", "responseCode.code"), _STATUS),
    **dict.fromkeys(("pm.response.responseTime", "responseTime"), AnswerPart("latency")),
}
_NAMED_PARTS = {
    **dict.fromkeys(("pm.response.headers.get", "postman.getResponseHeader"), "header"),
    "pm.cookies.get": "cookie",
}
_JSON = re.compile(r"pm\.response\.json\(\)|JSON\.parse\((?:responseBody|pm\.response\.text\(\))\)")
_MEMBER = re.compile(rf"\??\.(?!length\b)([A-Za-z_$][\w$]*+)|(?:\?\.)?\[([0-9]{{1,9}}|{STRING})\]")
_STATUS_IS = r"(?:responseCode|pm\.response)\.code===?"
_NOW = r"(?:Date\.now\(\)|new Date\(\)\.getTime\(\))"
#: JavaScript, the template that gives the same, and whether that is a string.
_GENERATED = (
    (_NOW, "now", False),
    (rf"Math\.floor\({_NOW}/1000\)", "now // 1000", False),
    (r"new Date\(\)\.toISOString\(\)", "now.iso", True),
    (r"""(?:uuid|require\(['"]uuid['"]\))\.v4\(\)|crypto\.randomUUID\(\)""", "uuid", True),
    (r"Math\.floor\(Math\.random\(\)\*([1-9][0-9]{0,14})\)", r"random_int(0, \1 - 1)", False),
    (r"_\.random\(([0-9]{1,15}),([0-9]{1,15})\)", r"random_int(\1, \2)", False),
)
_STATUSES = {
    "ok": [200],
    "accepted": [202],
    "badRequest": [400],
    "unauthorized": [401],
    "forbidden": [403],
    "notFound": [404],
    "rateLimited": [429],
    "success": list(range(200, 300)),
}
#: Chai's words that only make an assertion read well.
_FILLER = re.compile(r"\A(?:(?:to|be|is|have|has|deep|at)\.)+")
_OPS = {
    **dict.fromkeys(("eql", "eqls", "equal", "equals", "eq"), "eq"),
    **dict.fromkeys(("include", "includes", "contain", "contains"), "contains"),
    "above": "gt",
    "greaterThan": "gt",
    "least": "ge",
    "below": "lt",
    "lessThan": "lt",
    "most": "le",
}
_OPPOSITES = {"eq": "ne", "contains": "not_contains"}
_TEST = re.compile(
    rf"pm\.test\(\n*(?:{STRING}),\n*(?:function ?\w*\(\)|\(\)=>)\n*"
    r"(?:\{(?P<block>.*)\}|(?P<one>.+?))\n*\)",
    re.DOTALL,
)


class Script:
    """Adds a script's steps to the draft. Only a test script `has_answer`."""

    def __init__(self, draft: PostmanDraft, *, has_answer: bool) -> None:
        self._draft = draft
        self._has_answer = has_answer
        self._names: dict[str, Value] = {}
        #: Within an `if` on the answer, a variable keeps its value where the answer has none.
        self._is_guarded = False

    def left_out(self, code: str) -> list[int]:
        """Carry over what can be, and give the numbers of the other statements' lines."""
        return list(self._run(javascript.compact(code), 1))

    def _run(self, code: str, first_line: int) -> Iterator[int]:
        for line, statement in javascript.statements(code, first_line):
            before = len(self._draft.steps)
            try:
                yield from self._statement(statement, line)
            except (Unknown, RecursionError):
                del self._draft.steps[before:]
                yield line

    def _statement(self, code: str, line: int) -> Iterator[int]:
        flat = code.replace("\n", "")
        if test := _TEST.fullmatch(code):
            kind = test.lastgroup or ""
            yield from self._run(test[kind], line + code.count("\n", 0, test.start(kind)))
        elif guard := javascript.lone_if(code):
            self._require_success(guard[0])
            outside, self._is_guarded = self._is_guarded, True
            yield from self._run(guard[1], line)
            self._is_guarded = outside
        elif declared := re.fullmatch(r"(?:var|let|const)\b ?([\w$]+|\{[\w$,]+\})=(.+)", flat):
            self._declare(declared[1], declared[2])
        elif not re.match(r"""console\.\w+\(|['"]use strict""", flat) and not self._sets(flat):
            if self._is_guarded or not self._has_answer:
                raise Unknown
            self._draft.steps += self._checks(flat)

    def _require_success(self, condition: str) -> None:
        """Raise Unknown unless the condition only asks for a 2xx status, or for a value to
        exist."""
        for each in javascript.split(condition, "&&"):
            subject, *status = re.split("===?", each, maxsplit=1)
            part = self._value(subject)
            is_success = part == _STATUS and status and re.fullmatch("2[0-9]{2}", status[0])
            if not (is_success or (isinstance(part, AnswerPart) and not status)):
                raise Unknown

    def _declare(self, names: str, code: str) -> None:
        if re.fullmatch(r"""require\(['"]uuid['"]\)""", code):
            return
        for name in filter(None, names.strip("{}").split(",")):
            self._names.pop(name, None)
            value = self._value(f"{code}.{name}" if names[0] == "{" else code)
            if isinstance(value, PlainValue):
                value = value._replace(text=self._draft.kept(name, value.text))
            self._names[name] = value

    def _sets(self, code: str) -> bool:
        """Carry out a statement that sets or removes a variable, if it is one."""
        callee, arguments = javascript.call(code)
        if found := re.fullmatch(rf"{_SCOPE}\.(?:un)?set", callee):
            scope = self._draft.scopes[found["scope"]]
        elif found := re.fullmatch(r"postman\.(?:set|clear)(Environment|Global)Variable", callee):
            scope = self._draft.scopes[_OLD_SCOPES[found[1]]]
        else:
            return False
        name = javascript.string(arguments[0] if arguments else "")
        if len(arguments) == 1 and not self._is_guarded:
            scope.pop(name, None)
        elif len(arguments) == 2:
            before = len(self._draft.steps)
            text = self._text(self._value(arguments[1]), name)
            if self._is_guarded and len(self._draft.steps) == before:
                raise Unknown  # It would be set whatever the answer is.
            scope[name] = self._draft.kept(name, text)
        else:
            raise Unknown
        return True

    def _checks(self, code: str) -> list[Json]:
        if old := re.fullmatch(rf"tests\[(?:{STRING})\]=(.+)", code):
            return [self._old_check(old[1])]
        subject, chain = javascript.first_call(code, "pm.expect")
        if not subject and code.startswith("pm.response.to."):
            return [self._check_of_response(code.removeprefix("pm.response."))]
        part = self._value(subject)
        if not isinstance(part, AnswerPart):
            raise Unknown
        return [self._check(part, each) for each in javascript.split(chain, ".and.")]

    def _old_check(self, code: str) -> Json:
        if re.match(_STATUS_IS, code):
            return _status_check(re.sub(_STATUS_IS, "", code).split("||"))
        if found := re.fullmatch(r"([^=!<>]+)(===?|<)([^=].*)", code):
            part = self._value(found[1])
            if isinstance(part, AnswerPart):
                return self._check(part, f"{'below' if found[2] == '<' else 'eq'}({found[3]})")
        callee, arguments = javascript.call(code)
        if callee == "responseBody.has" and len(arguments) == 1:
            return self._check(AnswerPart("body"), f"include({arguments[0]})")
        raise Unknown

    def _check_of_response(self, chain: str) -> Json:
        chain = _FILLER.sub("", chain)
        if chain in _STATUSES:
            return _status_check(list(map(str, _STATUSES[chain])))
        match javascript.call(chain):
            case "status", [status]:
                return _status_check([status])
            case "header", [name]:
                return {"type": "assert_header", "name": self._template(name)}
        raise Unknown

    def _check(self, part: AnswerPart, chain: str) -> Json:
        """The step for a Chai assertion such as `to.be.oneOf([200, 201])`."""
        chain, negations = re.subn(r"\A((?:to\.)?)not\.", r"\1", chain)
        chain = _FILLER.sub("", chain)
        word, arguments = javascript.call(chain)
        if part.source == "json" and word == "property" and arguments:
            part = AnswerPart("json", part.expr + member_path(javascript.string(arguments.pop(0))))
            word, chain = ("eq", "") if arguments else ("", "present")
        if part.source == "json" and chain in ("true", "false", "null"):
            word, arguments = "eq", [chain]
        op = _OPS.get(word, "") if len(arguments) == 1 else ""
        op = _OPPOSITES.get(op, "") if negations else op
        expr = self._draft.literal(part.expr)
        match part.source, op:
            case "status", "eq":
                return _status_check(arguments)
            case "status", "" if word == "oneOf" and not negations:
                return _status_check("".join(arguments).strip("[]").split(","))
            case "latency", "lt" | "le" if re.fullmatch("[0-9]{1,5}", arguments[0]):
                return {"type": "assert_latency", "max_ms": int(arguments[0])}
            case "body", "contains" | "not_contains":
                return {"type": "assert_body", op: self._template(arguments[0])}
            case "header", "contains" | "not_contains":
                return {"type": "assert_header", "name": expr, op: self._template(arguments[0])}
            case "json", "" if chain == "present":
                return {"type": "assert_json", "expr": expr, "op": "absent" if negations else chain}
            case "json", "" if chain == "exist" and not negations:
                return {"type": "assert_json", "expr": expr, "op": "ne", "expected": "null"}
            case "json", "" if chain == "empty" and negations:
                return {"type": "assert_json", "expr": expr, "op": "not_empty"}
            case "json", _ if op:
                expected = self._template(arguments[0])
                return {"type": "assert_json", "expr": expr, "op": op, "expected": expected}
        raise Unknown

    def _template(self, code: str) -> str:
        return self._draft.literal(self._text(self._value(code), "expected"))

    def _text(self, value: Value, name: str) -> str:
        if isinstance(value, PlainValue):
            return value.text
        if value.source == "latency":
            raise Unknown
        draft, more = self._draft, {}
        if self._is_guarded:
            before = draft.filled(f"{{{{{name}}}}}") if draft.variables.get(name) else ""
            more["default"] = draft.literal(before)
        return draft.extracted(name, value.source, draft.literal(value.expr), **more)

    def _value(self, code: str) -> Value:
        terms = list(map(self._term, javascript.split(code, "+")))
        if len(terms) == 1:
            return terms[0]
        if not any(isinstance(each, PlainValue) and each.is_string for each in terms[:2]):
            raise Unknown  # It may be a sum.
        return PlainValue("".join(self._text(each, "part") for each in terms))

    def _term(self, code: str) -> Value:
        code = code.removesuffix(".toString()")
        if code.startswith("`"):
            pieces = javascript.template_pieces(code)  # Its expressions are at the odd places.
            pieces[1::2] = [self._text(self._value(each), "part") for each in pieces[1::2]]
            return PlainValue("".join(pieces))
        if re.fullmatch(STRING, code):
            return PlainValue(javascript.string(code))
        if re.fullmatch(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]*[1-9])?|true|false|null", code):
            return PlainValue(code, is_string=False)
        if isinstance(self._names.get(code), PlainValue):
            return self._names[code]
        for pattern, expression, is_string in _GENERATED:
            if found := re.fullmatch(pattern, code):
                return PlainValue(self._draft.generated(code, found.expand(expression)), is_string)
        return self._variable(code) or self._part(code)

    def _variable(self, code: str) -> PlainValue | None:
        callee, arguments = javascript.call(code)
        found = re.fullmatch(rf"{_SCOPE}\.(get|replaceIn)", callee)
        if not found or len(arguments) != 1:
            return None
        given, draft = javascript.string(arguments[0]), self._draft
        if found[2] == "replaceIn":
            return PlainValue(draft.filled(given))
        scope = draft.variables if found["scope"] == "variables" else draft.scopes[found["scope"]]
        if given not in scope or scope[given] != draft.variables[given]:
            raise Unknown
        return PlainValue(
            draft.filled(f"{{{{{given}}}}}"), is_string=False
        )  # It may hold a number.

    def _part(self, code: str) -> AnswerPart:
        if not self._has_answer:
            raise Unknown
        callee, arguments = javascript.call(code)
        if callee in _NAMED_PARTS and len(arguments) == 1:
            return AnswerPart(_NAMED_PARTS[callee], javascript.string(arguments[0]))
        if callee == "JSON.stringify" and len(arguments) == 1 and _JSON.fullmatch(arguments[0]):
            return AnswerPart("json", "$")
        if code in _PARTS:
            return _PARTS[code]
        start = _JSON.match(code) or re.match(r"[\w$]*", code)
        assert start  # The second pattern takes any text.
        part, at = (
            AnswerPart("json", "$") if start.re is _JSON else self._names.get(start[0]),
            start.end(),
        )
        while isinstance(part, AnswerPart) and at < len(code):
            member = _MEMBER.match(code, at)
            if not member or part.source != "json":
                raise Unknown
            is_index = (member[2] or "").isdecimal()
            step = (
                f"[{member[2]}]"
                if is_index
                else member_path(member[1] or javascript.string(member[2]))
            )
            part, at = AnswerPart("json", part.expr + step), member.end()
        if not isinstance(part, AnswerPart):
            raise Unknown
        return part


def _status_check(statuses: list[str]) -> Json:
    if not all(re.fullmatch("[1-5][0-9]{2}", each) for each in statuses):
        raise Unknown
    numbers = list(map(int, statuses))
    return {"type": "assert_status", "status": numbers if len(numbers) > 1 else numbers[0]}
