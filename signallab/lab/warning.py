"""How `Lab` gives the warnings that the command line prints and MCP returns."""

import warnings

from signallab.problems import Problem
from signallab.wording import wording


class LabWarning(UserWarning):
    """Something was accepted, but will not do what it seems to. `problem` has the facts."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return wording().problem(self.problem)


def warn(problems: list[Problem]) -> list[Problem]:
    """Issue each at the line that called the public method, and return them."""
    for each in problems:
        warnings.warn(LabWarning(each), stacklevel=3)
    return problems
