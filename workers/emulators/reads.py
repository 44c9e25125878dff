"""What a rule's templates read, so that a hit does only the work that they need. No I/O."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from signallab.documents.fields import texts
from signallab.templating import compile_template


def is_fixed(reply: Struct, params: Collection[str], let: Collection[str] = ()) -> bool:
    """Whether a reply is the same every time, and so can be built once."""
    return not varies((text.value for text in texts(reply) if text.scope), params, let)


def varies(templates: Iterable[str], params: Collection[str], let: Collection[str] = ()) -> bool:
    """Whether any of these templates reads more than parameters."""
    return any(
        use.kind == "generated" or use.name not in params or use.name in ("request", *let)
        for template in templates
        for use in compile_template(template).uses
    )


def parts_read(
    part: Struct, known: tuple[str, ...], keys: Iterable[str] = (), derived: tuple[str, ...] = ()
) -> tuple[str, ...]:
    """The parts of `request` that a rule's templates read, so that the others can be skipped.

    `keys` are further templates, such as the keys of its `set`. A template that reads `request` as
    a whole needs all the `known` parts, but a `derived` one is included only if it is named.
    """
    templates = [*(text.value for text in texts(part) if text.scope == "request"), *keys]
    named = {
        use.key
        for template in templates
        for use in compile_template(template).uses
        if use.name == "request"
    }
    if not named <= {*known, *derived}:
        named |= set(known)
    return tuple(name for name in (*known, *derived) if name in named)
