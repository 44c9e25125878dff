"""The facts of an error or a warning. `signallab.wording` turns them into a sentence."""

from enum import IntEnum
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

#: The path to a field: keys, and list positions counted from 0.
Path = tuple[str | int, ...]


class FieldRef(Struct, omit_defaults=True, frozen=True):
    """A field's own key, and the way to it if it is nested, with positions from 0 as in templates.

    `index` is its position in a list as Signal Lab's format has it, from 1.
    """

    key: str
    index: int | None = None
    path: str | None = None

    @classmethod
    def of(cls, path: Path | str | None) -> "FieldRef | None":
        """The reference for a path or a single key, or None if it names no field."""
        parts = (path,) if isinstance(path, str) else path or ()
        keys = [part for part in parts if isinstance(part, str)]
        if not keys:
            return None
        positions = [part + 1 for part in parts if isinstance(part, int)]
        way = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
        return cls(
            keys[-1],
            positions[-1] if positions else None,
            way.removeprefix(".") if len(parts) > 1 else None,
        )

    def __str__(self) -> str:
        return self.path or (f"{self.key}[{self.index - 1}]" if self.index else self.key)


class Problem(Struct, omit_defaults=True):
    """An error or a warning. `code` is its key in the catalogue; `detail` is never translated."""

    code: str
    params: dict[str, Any] = {}
    node: str | None = None
    field: FieldRef | None = None
    detail: str | None = None

    def at(self, node: str | None = None, field: Path | str | None = None, **params: Any) -> Self:
        """Return a copy that also has whichever of these facts it still lacks."""
        return replace(
            self,
            node=self.node or node,
            field=self.field or FieldRef.of(field),
            params=params | self.params,
        )


def problem(
    code: str,
    /,
    *,
    node: str | None = None,
    field: Path | str | None = None,
    detail: str | None = None,
    **params: Any,
) -> Problem:
    """Make a problem. Further keywords are the parameters of its message."""
    return Problem(code, params, node, FieldRef.of(field), detail)


def unexpected(error: BaseException) -> Problem:
    """Describe a bug of ours without a traceback."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return problem("engine.internal", detail=f"{type(error).__name__}: {error}")


class Exit(IntEnum):
    """The exit codes of the command line. BLOCKED means that the work could not be tried."""

    PASSED = 0
    FAILED = 1
    INVALID = 2
    BLOCKED = 3


# By whole code, else by its first word. Every other code is a mistake in the input.
_EXITS = {
    **dict.fromkeys(
        ("transport", "wait", "ws", "http", "mqtt", "messenger", "worker", "run.stopped"),
        Exit.FAILED,
    ),
    **dict.fromkeys(("engine", "server", "auth", "cluster", "api", "probe"), Exit.BLOCKED),
    **dict.fromkeys(("grpc.status", "grpc.answer_invalid", "grpc.answer_too_large"), Exit.FAILED),
    "cli.status": Exit.FAILED,
    "mcp_call": Exit.FAILED,
    "mcp_call.arguments_invalid": Exit.INVALID,
    "grpc.not_installed": Exit.BLOCKED,
    "transport.address_in_use": Exit.BLOCKED,
    "transport.address_unavailable": Exit.BLOCKED,
    "transport.denied": Exit.BLOCKED,
    "command.unknown": Exit.BLOCKED,
    "file.unwritable": Exit.BLOCKED,
    "gate.baseline_failed": Exit.BLOCKED,
    "gate.latencies_ours": Exit.BLOCKED,
    "gate.unmeasured": Exit.BLOCKED,
    "job.too_many": Exit.BLOCKED,
    "secret.unreadable": Exit.BLOCKED,
    "transport.target_invalid": Exit.INVALID,
    "ws.connection_unknown": Exit.INVALID,
    "ws.connection_after": Exit.INVALID,
}


def exit_code(error: Problem) -> Exit:
    """The exit code of a call that failed with this error. A run that ran and failed is 1."""
    return _EXITS.get(error.code, _EXITS.get(error.code.partition(".")[0], Exit.INVALID))
