"""Marks a field as an option, from which a flag, a tool argument and a Python keyword derive."""

from typing import Any, Literal

from msgspec import Meta


def option(
    *flags: str,
    about: str | None = None,
    metavar: str = "",
    help: str = "",
    into: Literal["load", "node"] | None = None,
    repeats: bool = False,
    schema: dict[str, Any] | None = None,
) -> Meta:
    """Annotate an option with its `flags` and their `help`.

    A tool shows `about`, which is also the default `help`, and `schema` in place of a long derived
    one. `into` says where in the experiment a load's option goes. A flag that `repeats` gives a
    list of texts, as that of a list does.
    """
    marks = {"flags": flags, "metavar": metavar, "help": help, "into": into, "repeats": repeats}
    return Meta(
        description=about, extra=marks, extra_json_schema={"schema": schema} if schema else None
    )
