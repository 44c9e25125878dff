"""Turns a plain function, or a dict of them, into a command.

Its parameters are typer's, with two exceptions. One annotated `Output` receives the output. One
annotated with a dataclass stands for that class's fields, so that commands can share options.
The function may be `async`, may return an exit code, and reports a failure by raising LabError.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from cli_front.output import Output

Body = Callable[..., Any]


def takes_negative_numbers(body: Body) -> Body:
    """Mark a command whose arguments may begin with a dash."""
    body.context_settings = {"ignore_unknown_options": True}  # type: ignore[attr-defined]
    return body


def declare(name: str, body: Body | Mapping[str, Body], summary: str | None = None) -> Any:
    """Make a command from a function, or a group of commands from a dict of them."""
    if isinstance(body, Mapping):
        commands = [declare(*each) for each in body.items()]
        return TyperGroup(
            name=name,
            commands=commands,
            params=output_options(),
            help=summary,
            rich_markup_mode=None,
        )
    parameters = inspect.signature(body, eval_str=True).parameters.values()

    def callback(_context: typer.Context, **given: Any) -> Any:
        values = _gathered(body, given, _context.obj)
        if not inspect.iscoroutinefunction(body):
            return body(**values)
        import uvloop

        return uvloop.run(body(**values))

    context = inspect.Parameter(
        "_context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context
    )
    flat = [context, *(each for parameter in parameters for each in _spread(parameter))]
    callback.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    callback.__annotations__ = {each.name: each.annotation for each in flat}
    command = _typer_command(
        callback,
        name=name,
        help=inspect.getdoc(body) or summary,
        context_settings=getattr(body, "context_settings", None),
    )
    command.params += output_options()
    return command


def output_options() -> list[Any]:
    """--json and --lang. Every level of the command line has them, so they fit anywhere."""

    def as_json(context: typer.Context, wanted: bool) -> None:
        context.obj.json |= wanted

    def speak(context: typer.Context, language: str | None) -> None:
        if language:
            context.obj.speak(language)

    def options(
        json: Annotated[
            bool, typer.Option("--json", help="Print JSON lines only.", callback=as_json)
        ] = False,
        lang: Annotated[
            str | None,
            typer.Option(metavar="CODE", help="en ru es fr de pt zh ja ko hi ar.", callback=speak),
        ] = None,
    ) -> None: ...

    params: list[Any] = _typer_command(options).params
    for param in params:
        param.expose_value = False
    params[0].is_eager = True  # So that an unknown language is refused in JSON too.
    return params


def _typer_command(callback: Body, **settings: Any) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(**settings)(callback)
    return typer.main.get_command(app)


def _spread(parameter: inspect.Parameter) -> Iterator[inspect.Parameter]:
    """The parameters that typer sees for one of ours: a dataclass's fields, or itself."""
    if dataclasses.is_dataclass(parameter.annotation):
        for field in inspect.signature(parameter.annotation).parameters.values():  # type: ignore[arg-type]
            yield from _spread(field)
    elif parameter.annotation is not Output:
        yield parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)


def _gathered(body: Body, given: dict[str, Any], out: Output) -> dict[str, Any]:
    """The function's arguments, with each dataclass built again from typer's flat values."""

    def value(name: str, kind: Any) -> Any:
        if dataclasses.is_dataclass(kind) and isinstance(kind, type):
            return kind(**_gathered(kind, given, out))
        return out if kind is Output else given[name]

    parameters = inspect.signature(body, eval_str=True).parameters
    return {name: value(name, each.annotation) for name, each in parameters.items()}
