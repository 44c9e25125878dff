"""A copy of an experiment in which secrets stand in place of its credentials.

It works on the document as it was written, so it also serves one that is invalid or old.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from signallab.credentials import Found, KnownValues, Place, SecretNames, find_credentials
from signallab.credentials.finding import masked_text, replaced
from signallab.credentials.flows import Flow, with_credentials_changed
from signallab.documents.attaching import without_contents
from signallab.documents.field_rules import named_values
from signallab.errors import LabError
from signallab.experiments.credential_flows import flows_of
from signallab.experiments.experiment import Experiment
from signallab.experiments.raw_texts import (
    PAYLOADS,
    STAND_IN,
    RawText,
    SearchableTemplate,
    parsed,
    raw_nodes,
    with_texts,
)
from signallab.templating import NAME, typed_keys
from signallab.text import compact_json

#: How a parameter or a cell in a document names a secret. Nothing else in them is a template.
_SECRET_IN_VALUE = re.compile(rf"\{{\{{secret\.({NAME})\}}\}}")

_SECRET_READ = re.compile(rf"\bsecret\.({NAME})")
#: The fields of an emulator that are templates, and so can refer to a secret.
_EMULATOR_TEMPLATES = PAYLOADS | {"password", "value", "headers", "url"}


@dataclass
class Shareable:
    """A document without credentials, and what was learnt about them."""

    document: Any
    #: The secrets that replaced the credentials, and the values that they stand for.
    secrets: list[str]
    values: list[str]
    flows: list[Flow]


def as_written(document: Any) -> Any:
    """The document with its files by their paths, as a report keeps it."""
    return without_contents(parsed(document), Experiment)


def shareable(document: Any, overrides: Mapping[str, str] | None = None) -> Shareable:
    """Put secrets in place of what was typed into fields, parameters and inline rows.

    An override that holds a credential becomes its parameter's own value in the same way.
    """
    document = parsed(document)
    if not isinstance(document, dict):
        return Shareable(document, [], [], [])
    flows = flows_of(document)
    cleaning = _Cleaning(document)
    document = _with_values(document, overrides or {}, flows, cleaning.secret_for)
    document = with_texts(document, cleaning.by_place)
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


def secrets_in_values(value: Any, secret: Callable[[str], str]) -> Any:
    """A parameter's value or a table's rows, with the secrets that they name filled in."""
    if isinstance(value, dict):
        return {key: secrets_in_values(each, secret) for key, each in value.items()}
    if isinstance(value, list):
        return [secrets_in_values(each, secret) for each in value]
    if isinstance(value, str) and "{{" in value:
        return _SECRET_IN_VALUE.sub(lambda named: secret(named[1]), value)
    return value


class _Cleaning:
    """Replaces the credentials of one document with secrets, and remembers their names."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.names = SecretNames(_SECRET_READ.findall(compact_json(document)))
        self.values: dict[str, None] = {}
        #: An emulator cannot read a secret, but it can read a parameter that does.
        self._emulators_params: dict[str, str] = {}

    def secret_for(self, found: Found, written: str) -> str:
        """A template for the secret. It stands for the text as written, so the same bytes are
        sent."""
        self.values[found.value] = None
        return f"{{{{{self.names.holding(found.place.name, written)}}}}}"

    def by_place(self, text: RawText) -> str:
        """Replace what stands in a place for credentials.

        An emulator's canned answers are made up, so they stay. Its own password and those of its
        webhooks are real.
        """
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

        def by_value(text: RawText) -> str:
            if text.in_emulator and not (in_emulators and _EMULATOR_TEMPLATES & set(text.fields)):
                return text.value
            return self._changed(text, known.find)

        document = dict(with_texts(document, by_value))
        if self._emulators_params:
            params = named_values(parsed(document.get("params")) or [])
            document["params"] = [*params, *named_values(self._emulators_params)]
        return document

    def _changed(self, text: RawText, find: Callable[[str], list[Found]]) -> str:
        template = SearchableTemplate(text.value)

        def secret(found: Found, written: str) -> str:
            named = self.secret_for(found, written)
            if text.in_emulator:
                param = named.strip("{}").replace(".", "_")
                self._emulators_params[param], named = named, f"{{{{{param}}}}}"
            if text.is_number:
                named = f"{{{{json(number({named[2:-2]}))}}}}"
            return template.stand_in(named)

        def change(found: Found, written: str) -> str:
            if not STAND_IN.search(written):
                return secret(found, written.replace("\\{{", "{{"))
            # In `Secret-{{journey.user}}` the typed part becomes a secret. A part as short as that
            # of `a{{n}}` stays.
            pieces = re.split(r"(4815162342[0-9]{7}4815162342)", written)
            return "".join(
                secret(found._replace(value=piece), piece) if at % 2 == 0 and piece[5:] else piece
                for at, piece in enumerate(pieces)
            )

        finds = find(template.text)
        return template.restored(replaced(template.text, finds, change)) if finds else text.value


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
    params, profiles = parsed(document.get("params")), parsed(document.get("profiles"))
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
    """Change the credentials in inline tables and in the plain values of `set` steps.

    The nodes are changed in place, so they must be copies.
    """

    def table(name: str, written: Any) -> Any:
        rows = parsed(written.get("rows")) if isinstance(written, dict) else None
        if not isinstance(rows, list):
            return written
        return written | {"rows": with_credentials_changed({name: rows}, flows, change)[name]}

    for node in raw_nodes(document):
        if isinstance(tables := parsed(node.get("data")), dict):
            node["data"] = {name: table(name, parsed(each)) for name, each in tables.items()}
        if isinstance(values := parsed(node.get("values")), dict):
            typed = {name: each for name, each in values.items() if "{{" not in compact_json(each)}
            node["values"] = values | with_credentials_changed(typed, flows, change)
    return document
