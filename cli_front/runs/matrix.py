"""The combinations of parameter values that --matrix and --matrix-file ask for."""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any

from cli_front.options import split_pair
from signallab.documents.files import parse_json, read_bytes
from signallab.errors import LabError
from signallab.text import as_text, cut

MAX_RUNS = 256

Values = dict[str, str]
#: One of an axis's alternatives goes into each combination.
Axis = list[Values]


class _Decimal(float):
    """A number that remembers its spelling: as a parameter, the version 1.10 is not 1.1."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


def flag_axes(flags: Sequence[str]) -> list[Axis]:
    """An axis for each name in `NAME=V1,V2`. A name that comes again adds to its values."""
    axes: dict[str, Axis] = {}
    for flag in flags:
        name, values = split_pair(flag, "=", "--matrix")
        axes.setdefault(name, []).extend({name: value.strip()} for value in values.split(","))
    return list(axes.values())


def file_axes(path: str) -> list[Axis]:
    """An object of lists has an axis for each key. A list of objects is one axis."""
    data = read_bytes(path)
    parse_json(data, path)  # It words whatever is wrong with the file.
    content = json.loads(data, parse_float=_Decimal)

    def values(row: Any) -> Values:
        if not isinstance(row, dict) or None in row.values():
            raise LabError("matrix.invalid", path=path, detail=cut(as_text(row), 80))
        return {
            name.strip(): value.spelling if isinstance(value, _Decimal) else as_text(value)
            for name, value in row.items()
        }

    def axis(name: str, listed: Any) -> Axis:
        alternatives = listed if isinstance(listed, list) else [listed]
        if not alternatives:
            raise LabError("matrix.invalid", path=path, detail=cut(as_text({name: []}), 80))
        return [values({name: each}) for each in alternatives]

    if content and isinstance(content, dict):
        return list(itertools.starmap(axis, content.items()))
    if content and isinstance(content, list):
        return [list(map(values, content))]
    raise LabError("matrix.invalid", path=path)


def combinations(axes: Sequence[Axis]) -> list[Values]:
    """Every combination, with the last axis changing fastest. No axes give one empty one."""
    check_run_count(math.prod(map(len, axes)))
    seen: set[str] = set()
    for axis in axes:
        names = {name for values in axis for name in values}
        twice = names & seen
        if twice:
            raise LabError("matrix.name_repeated", name=cut(min(twice)))
        seen |= names
    return [
        {name: value for values in chosen for name, value in values.items()}
        for chosen in itertools.product(*axes)
    ]


def check_run_count(count: int) -> None:
    """Refuse more runs than one command line may ask for."""
    if count > MAX_RUNS:
        raise LabError("matrix.too_large", size=count, max=MAX_RUNS)
