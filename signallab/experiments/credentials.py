"""An experiment's credentials: where it sends them, and a copy with secrets in their place.

It works on the document as it was written, so it also serves one that is invalid or old.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from signallab.credentials import Found, KnownValues, Place, SecretNames, find_credentials
from signallab.credentials.finding import masked_text, replaced
from signallab.credentials.flows import Copy, Flow, through_copies, with_credentials_changed
from signallab.credentials.places import place_within
from signallab.documents.attaching import without_contents
from signallab.documents.field_rules import named_values
from signallab.documents.files import parse_json
from signallab.errors import LabError
from signallab.experiments.experiment import Experiment
from signallab.runtime.abandoning import stop_if_abandoned
from signallab.templating import NAME, compile_template, typed_keys
from signallab.templating.names import Role
from signallab.text import compact_json

#: How a parameter or a cell in a document names a secret. Nothing else in them is a template.
_SECRET_IN_VALUE = re.compile(rf"\{{\{{secret\.({NAME})\}}\}}")

_SECRET_READ = re.compile(rf"\bsecret\.({NAME})")
_JUST_A_NAME = re.compile(r"\{\{[\w .\[\]]+\}\}")
_EXPRESSION = re.compile(r"(?<!\\)\{\{(?!\{).*?\}\}", re.DOTALL)
#: While a template is searched, a number stands in for each expression. It fits into any syntax,
#: and counts as a credential wherever some value would.
_STAND_IN = re.compile("4815162342([0-9]{7})4815162342")
#: These fields hold what is sent, so the keys inside them are the user's own.
_PAYLOADS = frozenset(
    ("arguments", "body", "payload", "message", "text", "form", "multipart", "values")
)
_LISTS_OF_PAIRS = frozenset(("headers", "metadata", "form", "user_properties"))
#: These stay text even where they spell JSON.
_PLAIN_TEXTS = ("value", "expected", "contains", "not_contains", "pattern", "default")
#: These are no templates, or hold paths and regexes, where no secret is put.
_FIXED = frozenset(
    ("id", "type", "name", "variable", "expr", "connection", "relay", "protocols", "thresholds")
    + ("edges", "params", "profiles", "profile", "data", "base64", "file", "topic", "host")
    + ("attribute", "matches")
)
#: Of an emulator's fields, these are templates.
_EMULATOR_TEMPLATES = _PAYLOADS | {"password", "value", "headers", "url"}


@dataclass
class Shareable:
    """A document without credentials, and what was learnt about them."""

    document: Any
    #: The secrets that took their place, and the values that those stand for.
    secrets: list[str]
    values: list[str]
    flows: list[Flow]


def as_written(document: Any) -> Any:
    """The document with its files by their paths, as a report keeps it."""
    return without_contents(_parsed(document), Experiment)


def shareable(document: Any, overrides: Mapping[str, str] | None = None) -> Shareable:
    """Put secrets in place of what was typed into fields, parameters and inline rows.

    An override that holds a credential becomes its parameter's own value in the same way.
    """
    document = _parsed(document)
    if not isinstance(document, dict):
        return Shareable(document, [], [], [])
    flows = flows_of(document)
    cleaning = _Cleaning(document)
    document = _with_values(document, overrides or {}, flows, cleaning.secret_for)
    document = _with_texts(document, cleaning.by_place)
    values = list(cleaning.values)
    document = cleaning.everywhere(document, KnownValues(values))
    document = _with_rows(document, flows, cleaning.secret_for)
    if isinstance(document.get("name"), str):
        document["name"] = masked_text(document["name"])
    return Shareable(document, cleaning.names.names, values, flows)


def without_values(document: Any, known: KnownValues) -> Any:
    """Put secrets in place of values that turned out to be credentials as the document ran.

    An emulator's answers stay: the tokens that it hands out are made up, and it needs them.
    """
    if not isinstance(document, dict) or not known:
        return document
    return _Cleaning(document).everywhere(document, known, in_emulators=False)


def flows_of(document: Any) -> list[Flow]:
    """Which variables, parameters and columns the document treats as credentials."""
    flows: list[Flow] = []
    copies: list[Copy] = []

    def note(text: _Text) -> str:
        if "{{" in text.value and not text.in_emulator:
            flows.extend(_flows_in(text))
        return text.value

    document = _parsed(document)
    _with_texts(document, note)
    for node in _nodes(document):
        variable = str(node.get("variable", "item"))
        if node.get("type") == "extract":
            place = _place_read(str(node.get("from")), str(node.get("expr")).strip())
            if place.may_hold:
                flows.append(Flow((variable,), place))
        elif isinstance(node.get("each"), str):  # What an item is sent as, its list is too.
            copies += (Copy((variable,), path) for path in _paths_read(node["each"]))
        for target, template in _assignments(_parsed(node.get("values"))):
            for source in _paths_read(template):
                copies.append(Copy(target, source))
                if _JUST_A_NAME.fullmatch(template):  # A credential stays one under any name.
                    copies.append(Copy(source, target))
                    place = place_within(source[-3:-1], source[-1])
                    flows += [Flow(target, place)] if place.may_hold else []
    return through_copies(flows, copies)


def _place_read(source: str, expr: str) -> Place:
    """Where the value of an extract stands, as far as its `expr` tells."""
    if source == "cookie":
        return Place(expr, is_cookie=True)
    if source in ("css", "xpath"):  # The telling name may be anywhere, as in `[name=csrf]`.
        places = map(Place, re.findall(r"[A-Za-z][\w-]*", expr))
        return next((each for each in places if each.may_hold), Place(""))
    if source not in ("json", "header", "url"):
        return Place("")
    keys = re.sub(r"\[\s*\?.*\]", "", expr)  # A filter's names are not those of its matches.
    *outer, name = re.findall(r"[A-Za-z][\w -]*", keys)[-3:] or [""]
    return place_within(outer, name)


def _assignments(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each template in the values of a `set`, with its variable and the keys that lead to it."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _assignments(each, (*path, str(key)))
    elif isinstance(value, list):
        for each in value:
            yield from _assignments(each, path)
    elif isinstance(value, str) and path:
        yield path, value


def secrets_in_values(value: Any, secret: Callable[[str], str]) -> Any:
    """A parameter's value or a table's rows, with the secrets that they name filled in."""
    if isinstance(value, dict):
        return {key: secrets_in_values(each, secret) for key, each in value.items()}
    if isinstance(value, list):
        return [secrets_in_values(each, secret) for each in value]
    if isinstance(value, str) and "{{" in value:
        return _SECRET_IN_VALUE.sub(lambda named: secret(named[1]), value)
    return value


@dataclass
class _Text:
    """A template in a document, or a number in a body that is written as JSON."""

    value: str
    place: Place
    #: The document's own keys that lead to it.
    fields: tuple[str, ...]
    is_number: bool = False

    @property
    def in_emulator(self) -> bool:
        return "emulator" in self.fields


class _Template:
    """A template with a stand-in for each expression, so that it can be searched like any text."""

    def __init__(self, template: str) -> None:
        self._expressions: list[str] = []
        self.text = _EXPRESSION.sub(lambda each: self.stand_in(each[0]), template)

    def stand_in(self, expression: str) -> str:
        self._expressions.append(expression)
        return f"4815162342{len(self._expressions) - 1:07}4815162342"

    def restored(self, text: str) -> str:
        return _STAND_IN.sub(lambda each: "".join(self._expressions[int(each[1]) :][:1]), text)


class _Cleaning:
    """Names the secrets of one document."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.names = SecretNames(_SECRET_READ.findall(compact_json(document)))
        self.values: dict[str, None] = {}
        #: An emulator cannot read a secret, but it can read a parameter that does.
        self._emulators_params: dict[str, str] = {}

    def secret_for(self, found: Found, written: str) -> str:
        """The secret holds the text as it was written, so the same bytes are sent."""
        self.values[found.value] = None
        return f"{{{{{self.names.holding(found.place.name, written)}}}}}"

    def by_place(self, text: _Text) -> str:
        """An emulator's canned answers are made up. Its login and its webhooks' are not."""
        if text.in_emulator and text.fields[-1] != "password" and "then" not in text.fields:
            return text.value
        if not text.in_emulator:
            text = replace(text, value=self._without_typed_keys(text.value))
        return self._changed(text, lambda searched: find_credentials(searched, text.place))

    def _without_typed_keys(self, template: str) -> str:
        with suppress(LabError):
            for start, end, key in reversed(typed_keys(template)):
                secret = self.secret_for(Found(start, end, Place("signing_key"), key), key)
                template = f"{template[:start]} {secret.strip('{}')}{template[end:]}"
        return template

    def everywhere(
        self, document: dict[str, Any], known: KnownValues, *, in_emulators: bool = True
    ) -> dict[str, Any]:
        """Replace known values wherever else they were typed, as in a check or a path."""

        def by_value(text: _Text) -> str:
            if text.in_emulator and not (in_emulators and _EMULATOR_TEMPLATES & set(text.fields)):
                return text.value
            return self._changed(text, known.find)

        document = dict(_with_texts(document, by_value))
        if self._emulators_params:
            params = named_values(_parsed(document.get("params")) or [])
            document["params"] = [*params, *named_values(self._emulators_params)]
        return document

    def _changed(self, text: _Text, find: Callable[[str], list[Found]]) -> str:
        template = _Template(text.value)

        def secret(found: Found, written: str) -> str:
            named = self.secret_for(found, written)
            if text.in_emulator:
                param = named.strip("{}").replace(".", "_")
                self._emulators_params[param], named = named, f"{{{{{param}}}}}"
            if text.is_number:
                named = f"{{{{json(number({named[2:-2]}))}}}}"
            return template.stand_in(named)

        def change(found: Found, written: str) -> str:
            if not _STAND_IN.search(written):
                return secret(found, written.replace("\\{{", "{{"))
            # Of `Secret-{{journey.user}}` the typed part goes, and of `a{{n}}` nothing.
            pieces = re.split(r"(4815162342[0-9]{7}4815162342)", written)
            return "".join(
                secret(found._replace(value=piece), piece) if at % 2 == 0 and piece[5:] else piece
                for at, piece in enumerate(pieces)
            )

        finds = find(template.text)
        return template.restored(replaced(template.text, finds, change)) if finds else text.value


def _flows_in(text: _Text) -> Iterator[Flow]:
    template = _Template(text.value)
    for found in find_credentials(template.text, text.place):
        for path in _paths_read(template.restored(template.text[found.start : found.end])):
            yield Flow(path, found.place)
    yield from (Flow(path, Place("secret")) for path in _paths_read(text.value, "signing"))


def _paths_read(template: str, role: Role = "shown") -> Iterator[tuple[str, ...]]:
    """The variables and parameters that a template uses in this role, with the keys it reads."""
    with suppress(LabError):
        for _, source, uses, _ in compile_template(template).holes:
            for use in uses:
                is_index = re.search(rf"\[\s*{use.name}\b", source)
                if use.kind in ("name", "vars", "params") and use.role == role and not is_index:
                    keys = re.search(rf"\b{use.name}((?:\.[\w-]+|\[[0-9]+\])+)", source)
                    path = re.findall(r"\.([\w-]+)", keys[1]) if keys else []
                    yield (use.name, *(path or filter(None, [use.key])))


def _with_texts(value: Any, change: Callable[[_Text], str], fields: tuple[str, ...] = ()) -> Any:
    """A copy of a part of a document, in which each template is what `change` gives for it."""
    stop_if_abandoned()
    field = fields[-1] if fields else ""
    if field in _PAYLOADS | _LISTS_OF_PAIRS:
        value = value if field in _PAYLOADS - _LISTS_OF_PAIRS else _parsed(value)
        return _with_members(value, change, fields, ())
    if isinstance(value, str) and field not in _PLAIN_TEXTS:
        value = _parsed(value) if field != "each" else value
    if isinstance(value, list | tuple):
        return [_with_texts(each, change, fields) for each in value]
    if isinstance(value, dict):
        is_regex = value.get("op") == "matches" or value.get("mode") == "regex"
        changed = dict(value)
        for key, each in value.items():
            if key in ("value", "contains", "not_contains") and "name" in value and not is_regex:
                changed[key] = _with_members(each, change, (*fields, key), (str(value["name"]),))
            elif key not in _FIXED and not (is_regex and key in ("value", "expected", "pattern")):
                changed[key] = _with_texts(each, change, (*fields, key))
        return changed
    return _changed_leaf(value, change, fields, Place(field))


def _with_members(
    value: Any, change: Callable[[_Text], str], fields: tuple[str, ...], names: tuple[str, ...]
) -> Any:
    """The same for headers, a form or a body, where the keys are the user's own `names`."""
    is_listed = not names and fields[-1] in (*_LISTS_OF_PAIRS, "multipart")
    match value:
        case [str(name), each] if is_listed:
            return [name, _with_members(each, change, fields, (name,))]
        case {"file": _} if fields[-1] == "multipart":
            return value
        case {"name": str(name), "value": each} if Place(name).may_hold:
            return value | {"value": _with_members(each, change, fields, (*names, name))}
        case list() | tuple():
            return [_with_members(each, change, fields, names) for each in value]
        case dict():
            return {
                key: _with_members(each, change, fields, (*names, str(key)))
                for key, each in value.items()
            }
    outer = names[-3:-1] if isinstance(value, str) else ()
    place = place_within(outer, names[-1] if names else "")
    is_json = bool(names) and fields[-1] in ("arguments", "body", "payload", "message", "text")
    return _changed_leaf(value, change, fields, place, is_json=is_json)


def _changed_leaf(
    value: Any,
    change: Callable[[_Text], str],
    fields: tuple[str, ...],
    place: Place,
    *,
    is_json: bool = False,
) -> Any:
    if type(value) is str:
        return change(_Text(value, place, fields))
    if type(value) is int and place.holds(str(value)):
        changed = change(_Text(str(value), place, fields, is_number=is_json))
        return value if changed == str(value) else changed
    return value


def _with_values(
    document: dict[str, Any],
    overrides: Mapping[str, str],
    flows: list[Flow],
    change: Callable[[Found, str], str],
) -> dict[str, Any]:
    """The document with the credentials in its parameters and profiles changed."""

    def changed(values: Any) -> Any:
        return (
            with_credentials_changed(values, flows, change) if isinstance(values, dict) else values
        )

    moved = {name: new for name, new in changed(dict(overrides)).items() if new != overrides[name]}

    def param(each: Any) -> Any:
        name = each.get("name") if isinstance(each, dict) else None
        if not isinstance(name, str) or not (name in moved or "value" in each):
            return each
        return each | {"value": moved.get(name) or changed({name: each["value"]})[name]}

    def profile(each: Any) -> Any:
        if not isinstance(each, dict) or not isinstance(each.get("values"), dict):
            return each
        values = {name: value for name, value in each["values"].items() if name not in moved}
        return each | {"values": changed(values)}

    document = dict(document)
    params, profiles = _parsed(document.get("params")), _parsed(document.get("profiles"))
    if isinstance(params, dict):
        document["params"] = {
            each["name"]: each["value"] for each in map(param, named_values(params))
        }
    elif isinstance(params, list):
        document["params"] = list(map(param, params))
    if isinstance(profiles, list):
        document["profiles"] = list(map(profile, profiles))
    return document


def _with_rows(
    document: dict[str, Any], flows: list[Flow], change: Callable[[Found, str], str]
) -> dict[str, Any]:
    """The document with the credentials in its inline tables, and in the values that are typed
    into a `set`, changed. Its nodes are our copies."""

    def table(name: str, written: Any) -> Any:
        rows = _parsed(written.get("rows")) if isinstance(written, dict) else None
        if not isinstance(rows, list):
            return written
        return written | {"rows": with_credentials_changed({name: rows}, flows, change)[name]}

    for node in _nodes(document):
        if isinstance(tables := _parsed(node.get("data")), dict):
            node["data"] = {name: table(name, _parsed(each)) for name, each in tables.items()}
        if isinstance(values := _parsed(node.get("values")), dict):
            typed = {name: each for name, each in values.items() if "{{" not in compact_json(each)}
            node["values"] = values | with_credentials_changed(typed, flows, change)
    return document


def _nodes(value: Any) -> Iterator[dict[str, Any]]:
    """Each node and step, after those inside it."""
    value = _parsed(value)
    if isinstance(value, list):
        for each in value:
            yield from _nodes(each)
    elif isinstance(value, dict):
        for key in ("nodes", "setup", "steps", "teardown", "options"):
            yield from _nodes(value.get(key))
        yield value


def _parsed(value: Any) -> Any:
    """Some MCP clients send an object or an array as a JSON string."""
    if isinstance(value, str) and re.match(r'\s*(\{\s*"|\[\s*[\[{])', value):
        with suppress(LabError):
            return parse_json(value, "document")
    return value
