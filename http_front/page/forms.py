"""The page's forms, which come as they were typed. Each refusal names its field. No I/O."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import replace

from http_front.page import typed
from signallab.commands.steering import LoadSteer
from signallab.documents.load_shapes import Rate
from signallab.documents.reading import read
from signallab.documents.thresholds import Metric
from signallab.errors import LabError
from signallab.experiments.validation import validate
from signallab.load.quick import Document, load_document
from signallab.network.addresses import with_scheme
from signallab.preparing.sources import checked
from signallab.problems import FieldRef, Problem, problem
from signallab.text import cut, nearest

Options = dict[str, Any]
T = TypeVar("T")

#: A load that is in order. Each field is tried in its place, so that one mistake hides no other.
_SOUND: Options = {"url": "http://localhost/", "rate": 1, "seconds": 1}


class LoadForm(Struct, kw_only=True):
    """A quick load. `pace` says which of `rate`, `users` and `stages` counts."""

    url: str = ""
    method: str = "GET"
    headers: str = ""
    body: str = ""
    pace: Literal["rate", "users", "stages", "max"] = "rate"
    rate: str = ""
    users: str = ""
    stages: str = ""
    seconds: str = ""
    thresholds: str = ""

    def document(self, language: str) -> Document:
        """The experiment, or a LabError with the problems of all fields."""
        problems: list[Problem] = []
        options = dict(_SOUND)
        for name, added in self._readers(language).items():
            with _refusals_of(name, getattr(self, name), problems):
                tried = options | added(options)
                _check(load_document(**tried))
                options = tried
        if problems:
            raise LabError(problems)
        return load_document(**options)

    def _readers(self, language: str) -> dict[str, Callable[[Options], Options]]:
        """For each field, what it adds to the options that were accepted before it."""

        def number(name: str) -> float:
            return typed.number(_required(getattr(self, name)), language)

        def stages() -> list[str]:
            return _required(typed.entries(self.stages, language))

        paces: dict[str, dict[str, Callable[[Options], Options]]] = {
            "rate": {"rate": lambda _: {"rate": read(number("rate"), Rate)[0]}},
            "users": {"users": lambda _: {"rate": None, "users": number("users")}},
            "stages": {"stages": lambda _: {"rate": None, "seconds": None, "stages": stages()}},
            "max": {"pace": lambda _: {"rate": None, "max": True}},
        }
        lasting = {"seconds": lambda _: {"seconds": number("seconds")}}
        return {
            "url": lambda _: {"url": with_scheme(_required(self.url.strip()))},
            "method": lambda _: {} if self.method == "GET" else {"method": self.method},
            "headers": lambda _: {"headers": typed.headers(self.headers)},
            "body": self._body,
            **paces[self.pace],
            **({} if self.pace == "stages" else lasting),
            "thresholds": lambda _: {"thresholds": typed.entries(self.thresholds, language)},
        }

    def _body(self, before: Options) -> Options:
        """JSON gets its content type, and is sent exactly as it was typed."""
        headers = before.get("headers", [])
        has_type = any(name.lower() == "content-type" for name, _ in headers)
        is_http = before["url"].lower().startswith(("http://", "https://"))
        if is_http and not has_type and typed.is_json(self.body):
            headers = [*headers, ("Content-Type", "application/json")]
        return {"body": self.body or None, "headers": headers}


class SteerForm(Struct, kw_only=True, rename="camel"):
    """A change to a running load. A field that is empty stays as it is."""

    job_id: int
    node: str = ""
    rate: str = ""
    users: str = ""
    seconds: str = ""

    def command(self, language: str) -> LoadSteer:
        """The command, or a LabError with the problems of all fields."""
        problems: list[Problem] = []
        changes = {}
        for name in ("rate", "users", "seconds"):
            text = getattr(self, name)
            with _refusals_of(name, text, problems):
                if text.strip():
                    changes[name] = typed.number(text, language)
                    checked(LoadSteer, jobId=self.job_id, **{name: changes[name]})
        if problems or not changes:
            raise LabError(problems or [problem("form.nothing")])
        return checked(LoadSteer, jobId=self.job_id, node=self.node, **changes)


def field_of(found: Problem, form: Struct) -> str | None:
    """The form's field that a problem is about, also if it names a path such as `request.url`."""
    keys = re.findall(r"\w+", str(found.field or ""))
    return next((key for key in keys if key in form.__struct_fields__), None)


def _required(value: T) -> T:
    if not value:
        raise LabError("node.required")
    return value


def _check(document: Document) -> None:
    """Whether its secrets exist, the engine will say."""
    plan = validate(document, secret=lambda name: name)
    if any(each.code == "doc.key_unknown" for each in plan.warnings):
        raise LabError("form.not_for_url")


@contextmanager
def _refusals_of(name: str, text: str, problems: list[Problem]) -> Iterator[None]:
    """Add what this block is refused for to `problems`, as problems of the field `name`."""
    try:
        yield
    except LabError as error:
        for found in error.problems:
            problems.append(replace(_as_typed(found, name, text), field=FieldRef(name)))


def _as_typed(found: Problem, name: str, text: str) -> Problem:
    """The same problem in the form's terms rather than a document's."""
    facts = found.params
    if found.code == "load.threshold_invalid":
        metric = re.split("[<>=]", facts["value"])[0].strip()
        known = get_args(Metric)
        near = {} if metric in known else nearest(metric, known) or nearest(f"{metric}_ms", known)
        return problem("form.threshold", value=facts["value"], **near)
    if found.code == "node.range" and str(found.field).endswith("duration_ms"):
        return problem("form.stage_length", max=facts["max"] // 1000)
    if found.code in ("node.range", "node.not_integer") and name in ("rate", "users", "seconds"):
        return replace(found, params=facts | {"value": cut(text.strip(), 60)})
    return found
