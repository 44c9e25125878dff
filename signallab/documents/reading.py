"""Reads JSON into annotated types, forgiving how it was typed and finding every problem.

msgspec's own conversion stops at the first problem and knows no warnings, so it cannot do this.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeGuard

from msgspec import Struct, ValidationError, convert, inspect

from signallab.documents.fields import NUMBER_TEMPLATES, type_of, unwrap
from signallab.documents.files import parse_json
from signallab.documents.numbers import read_number, wrong_kind
from signallab.documents.templated import names_in, no_template
from signallab.errors import LabError
from signallab.problems import FieldRef, Path, Problem, problem
from signallab.runtime.abandoning import stop_if_abandoned
from signallab.templating import Scope, compile_template, json_template
from signallab.text import as_text, cut, nearest

#: Past this many problems, or warnings, the rest are not looked for.
MAX_PROBLEMS = 1000


class _Place(NamedTuple):
    """Where in the document a value stands. `place / key` goes one level down."""

    node: str | None
    path: Path
    strict: bool
    templated: bool = False

    def __truediv__(self, part: str | int) -> "_Place":
        return self._replace(path=(*self.path, part))


class Reader:
    """Collects problems and warnings. A bad value is read as a blank one, so reading can go on."""

    def __init__(self, *, strict: bool = False) -> None:
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        #: The parameters that a number written as a template may read. None allows no template.
        self.params: dict[str, str] | None = None
        #: Whether a number read a parameter, so that each profile must be read separately.
        self.has_used_params = False
        self._strict = strict

    def read(self, value: Any, annotation: Any, *, node: str | None = None, at: Path = ()) -> Any:
        """Read a value as a type. Its problems are placed at `node` and the path `at`."""
        return self._read(value, type_of(annotation), _Place(node, at, self._strict))

    def _read(self, value: Any, annotated: inspect.Type, place: _Place) -> Any:
        kind, marks = unwrap(annotated)
        if len(self.problems) >= MAX_PROBLEMS:
            return _blank(kind)
        try:
            is_text = isinstance(kind, inspect.StrType) and "scope" in marks and "accept" in marks
            if place.templated and is_text and isinstance(value, dict | list):
                value = _json_body(value, marks["accept"])
            is_free_text = isinstance(kind, inspect.StrType) and not {"scope", "rule"} & {*marks}
            if place.templated and is_free_text and isinstance(value, str) and names_in(value):
                self.warnings.append(no_template(value).at(place.node, place.path))
            accept = marks.get("accept")
            if accept:
                value = accept(
                    _parsed(value, place) if isinstance(kind, inspect.ListType) else value
                )
                if value is None and _is_optional(annotated):
                    return None
            return self._typed(value, kind, place)
        except LabError as error:
            shape = _keys_of(kind) if error.code in ("node.not_object", "node.not_list") else {}
            found = [no_template(value)] if self._is_misplaced(value, kind) else error.problems
            self.problems += [each.at(place.node, place.path, **shape) for each in found]
            return _blank(kind)

    def _is_misplaced(self, value: Any, kind: inspect.Type) -> bool:
        """Whether a value that could not be read is a template where none can stand."""
        if not _is_template(value) or isinstance(kind, inspect.StrType):
            return False
        if isinstance(kind, inspect.IntType | inspect.FloatType):
            return self.params is None
        is_word = isinstance(kind, inspect.BoolType | inspect.LiteralType)
        # Other text with `{{` may be JSON that is written as a string.
        return is_word or value.lstrip().startswith("{{")

    def _typed(self, value: Any, kind: inspect.Type, place: _Place) -> Any:
        match kind:
            case inspect.AnyType():
                return value
            case inspect.StrType():
                return _sized(_text(value), kind)
            case inspect.BytesType():
                return _bytes(value)
            case inspect.BoolType():
                return _boolean(value)
            case inspect.IntType() | inspect.FloatType():
                return read_number(self._filled_in(value), kind)
            case inspect.LiteralType():
                return _choice(value, kind.values)
            case inspect.ListType():
                items = enumerate(_sized(self._spread(_container(value, list, place), kind), kind))
                return [self._read(item, kind.item_type, place / at) for at, item in items]
            case inspect.TupleType():
                if not isinstance(value, list | tuple) or len(value) != len(kind.item_types):
                    raise wrong_kind("pair", value)
                pairs = zip(value, kind.item_types, strict=True)
                return tuple(self._read(item, item_kind, place) for item, item_kind in pairs)
            case inspect.DictType():
                entries = _sized(_container(value, dict, place), kind).items()
                return {
                    key: self._read(item, kind.value_type, place / key) for key, item in entries
                }
            case inspect.StructType():
                return self._struct(value, kind, place)
            case inspect.UnionType(types=(number, inspect.LiteralType() as words)):
                word = value.strip().lower() if isinstance(value, str) else None
                return word if word in words.values else self._read(value, number, place)
            case inspect.UnionType(types=(one, inspect.ListType() as several)):
                is_list = isinstance(_parsed(value, place), list | tuple)
                return self._read(value, several if is_list else one, place)
            case inspect.UnionType():
                return self._tagged(_container(value, dict, place), kind, place)
        raise TypeError(f"documents cannot hold {kind}")

    def _spread(self, items: list[Any], kind: inspect.ListType) -> list[Any]:
        """In a list of numbers, one parameter may hold several, with commas between them."""
        if not isinstance(unwrap(kind.item_type)[0], inspect.IntType | inspect.FloatType):
            return items
        several = (self._filled_in(i).split(",") if _is_template(i) else [i] for i in items)
        return [number for numbers in several for number in numbers]

    def _filled_in(self, number: Any) -> Any:
        """The text of a number that is written as a template of parameters."""
        if self.params is None or not _is_template(number):
            return number
        self.has_used_params = True
        template = compile_template(number)
        for use in template.uses:
            if use.kind not in ("name", "params") or not (use.name in self.params or use.optional):
                near = nearest(use.name, self.params) if use.kind != "secret" else {}
                raise LabError("node.number_params_only", name=use.name, **near)
        return template.render(Scope(self.params))

    def _stand_in(self, template: str, annotated: inspect.Type) -> int | float:
        """A placeholder for a number that is only known when its step runs."""
        kind = unwrap(annotated)[0]
        assert isinstance(kind, inspect.IntType)
        try:
            return read_number(self._filled_in(template), kind)
        except LabError:
            return kind.ge or 0

    def _tagged(self, value: dict[str, Any], kind: inspect.UnionType, place: _Place) -> Any:
        structs = [
            each for each, _ in map(unwrap, kind.types) if isinstance(each, inspect.StructType)
        ]
        by_tag = {struct.tag: struct for struct in structs}
        key = str(structs[0].tag_field)
        try:
            tag = _choice(value.get(key, ""), tuple(by_tag))
        except LabError as error:
            raise LabError(error.problem.at(field=(*place.path, key))) from None
        return self._struct(value, by_tag[tag], place)

    def _struct(self, value: Any, kind: inspect.StructType, place: _Place) -> Any:
        stop_if_abandoned()
        value = _parsed(value, place)
        if hasattr(kind.cls, "accept"):  # A struct's `accept` applies in every field of its type.
            value = kind.cls.accept(value)
        value = _container(value, dict, place)
        place = place._replace(
            strict=place.strict or getattr(kind.cls, "strict", False),
            templated=place.templated or getattr(kind.cls, "templated", False),
        )
        problems_before = len(self.problems)
        warnings_before = len(self.warnings)
        self._note_unknown_keys(value, kind, place)
        ignored = ignored_keys(self.warnings[warnings_before:])
        read: dict[str, Any] = {}
        varying = getattr(kind.cls, "varying_numbers", ()) if self.params is not None else ()
        for field in kind.fields:
            given = value.get(field.encode_name)
            if field.name in varying and _is_template(given):
                read.setdefault(NUMBER_TEMPLATES, {})[field.name] = given
                read[field.name] = self._stand_in(given, field.type)
            elif given is not None and field.name != NUMBER_TEMPLATES:
                read[field.name] = self._read(given, field.type, place / field.encode_name)
            elif field.required:
                path = (*place.path, field.encode_name)
                missing = unwrap(field.type)[0]
                facts = ignored | _keys_of(missing)
                self.problems.append(problem("node.required").at(place.node, path, **facts))
                read[field.name] = _blank(missing)
        struct = kind.cls(**read)
        if len(self.problems) == problems_before and hasattr(struct, "faults"):
            for fault in struct.faults():
                path = (*place.path, fault.field.key) if fault.field else place.path
                fault.field = FieldRef.of(path)
                self.problems.append(fault.at(place.node))
        return struct

    def _note_unknown_keys(
        self, value: dict[str, Any], kind: inspect.StructType, place: _Place
    ) -> None:
        known = [field.encode_name for field in kind.fields if field.name != NUMBER_TEMPLATES]
        refused = getattr(kind.cls, "refused", {})
        for key, given in value.items():
            if key in (*known, kind.tag_field, NUMBER_TEMPLATES) or (
                key in refused and given is None
            ):
                continue
            # With its thresholds ignored, a load would always pass, so this is an error.
            is_misplaced = key in ("thresholds", "threshold") and not place.strict
            is_error = place.strict or key in refused or is_misplaced
            notes = self.problems if is_error else self.warnings
            if len(notes) >= MAX_PROBLEMS:
                continue
            name = cut(str(key), 60)
            if key in refused:
                note = problem(refused[key], type=kind.tag)
            elif is_misplaced:
                note = problem("doc.thresholds_misplaced")
            elif place.strict:
                note = problem("doc.key_refused", key=name, known=known, **nearest(name, known))
            else:
                note = problem("doc.key_unknown", key=name, **nearest(name, known))
            notes.append(note.at(place.node, (*place.path, name)))


def read(value: Any, annotation: Any, *, strict: bool = False) -> tuple[Any, list[Problem]]:
    """Return the value and the warnings, or raise every problem."""
    reader = Reader(strict=strict)
    result = reader.read(value, annotation)
    if reader.problems:
        raise LabError(reader.problems)
    return result, reader.warnings


def read_keys(holder: dict[str, Any], kind: type[Struct], at: Path) -> Any:
    """Read just the keys that `kind` has from a raw object at this path, or raise."""
    reader = Reader()
    result = reader.read({key: holder.get(key) for key in kind.__struct_fields__}, kind, at=at)
    if reader.problems:
        raise LabError(reader.problems)
    return result


def ignored_keys(warnings: list[Problem]) -> dict[str, Any]:
    """The ignored keys, as a hint for a missing value: it is often there under a wrong key."""
    keys = [each.params["key"] for each in warnings[:10] if each.code == "doc.key_unknown"]
    return {"ignored": keys} if keys else {}


def _keys_of(kind: inspect.Type) -> dict[str, Any]:
    """The hint that shows an object's shape, or that of a list's objects."""
    match kind:
        case inspect.ListType():
            return _keys_of(unwrap(kind.item_type)[0])
        case inspect.UnionType() if isinstance(kind.types[0], inspect.StructType):
            return _keys_of(kind.types[0])
        case inspect.StructType():
            keys = [kind.tag_field, *(field.encode_name for field in kind.fields)]
            return {"keys": [key for key in keys if key not in (None, NUMBER_TEMPLATES)]}
    return {}


def _parsed(value: Any, place: _Place) -> Any:
    """Parse an object or an array that was given as a JSON string, as some MCP clients do."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        return parse_json(value, str(FieldRef.of(place.path) or "document"))
    return value


def _is_optional(kind: inspect.Type) -> bool:
    while isinstance(kind, inspect.Metadata):
        kind = kind.type
    return isinstance(kind, inspect.UnionType) and kind.includes_none


def _is_template(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and "{{" in value


def _json_body(value: Any, accept: Callable[[Any], Any]) -> Any:
    """Make a template of a body that was written as an object or list, so that it stays JSON."""
    return json_template(value) if isinstance(accept(value), str) else value


def _container(value: Any, kind: type, place: _Place) -> Any:
    value = _parsed(value, place)
    if isinstance(value, tuple):
        value = list(value)
    if not isinstance(value, kind):
        raise wrong_kind("object" if kind is dict else "list", value)
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise wrong_kind("text", value)
    text = as_text(value)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise wrong_kind("text", value) from None
    return text


def _bytes(value: Any) -> bytes:
    """Read bytes, which come raw from our own processes and as base64 from JSON."""
    try:
        return convert(value, bytes)
    except ValidationError:
        raise wrong_kind("base64", value) from None


def _sized(value: Any, kind: inspect.StrType | inspect.ListType | inspect.DictType) -> Any:
    is_text = isinstance(value, str)
    if kind.min_length and not (value.strip() if is_text else value):
        raise LabError("node.required")
    size = len(value.encode()) if is_text else len(value)
    if kind.max_length is not None and size > kind.max_length:
        raise LabError(
            "node.too_long" if is_text else "node.too_many", max=kind.max_length, size=size
        )
    return value


def _boolean(value: Any) -> bool:
    word = str(value).strip().lower() if isinstance(value, str | int) else ""
    if word not in ("true", "false", "1", "0"):
        raise wrong_kind("boolean", value)
    return word in ("true", "1")


def _choice(value: Any, choices: tuple[Any, ...]) -> Any:
    word = str(value).strip().lower() if isinstance(value, str | int) else "…"
    for choice in choices:
        if str(choice).lower() == word:
            return choice
    names = [str(choice) for choice in choices]
    shown = cut(word, 40).encode(errors="replace").decode()
    raise LabError("node.choice", value=shown, choices=names, **nearest(word, names))


def _blank(kind: inspect.Type) -> Any:
    """An empty value of this type, which stands in for one that could not be read."""
    match kind:
        case inspect.StructType():
            required = [field for field in kind.fields if field.required]
            return kind.cls(**{field.name: _blank(unwrap(field.type)[0]) for field in required})
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.TupleType():
            return tuple(_blank(unwrap(item)[0]) for item in kind.item_types)
        case inspect.StrType():
            return ""
        case inspect.ListType():
            return []
        case inspect.DictType():
            return {}
        case inspect.IntType() | inspect.FloatType() | inspect.BoolType():
            return 0
    return None
