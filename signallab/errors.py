"""The one exception type. It carries problems, and reads as their English sentences."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from signallab.problems import Path, Problem, problem
from signallab.wording import wording


class LabError(Exception):
    """Anything that signallab refuses or fails to do. `problems` has every reason found."""

    def __init__(self, reason: str | Problem | Sequence[Problem], /, **facts: Any) -> None:
        """Take a code with the arguments of `problem`, or problems that already exist."""
        super().__init__(reason)
        if isinstance(reason, str):
            reason = problem(reason, **facts)
        self.problems = [reason] if isinstance(reason, Problem) else list(reason)

    @property
    def problem(self) -> Problem:
        """The first of the problems."""
        return self.problems[0]

    @property
    def code(self) -> str:
        """The first problem's code, such as `file.not_found`."""
        return self.problem.code

    def __str__(self) -> str:
        return "\n".join(map(wording().problem, self.problems))


@contextmanager
def located(
    node: str | None = None, field: Path | str | None = None, **params: Any
) -> Iterator[None]:
    """Add the place to errors raised by code that does not know it."""
    try:
        yield
    except LabError as error:
        error.problems = [each.at(node, field, **params) for each in error.problems]
        raise
