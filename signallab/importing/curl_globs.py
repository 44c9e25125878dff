"""curl's URLs that stand for several: `/items/[1-3]` and `/{tea,coffee}`."""

import math
import re
from itertools import product

from signallab.errors import LabError

#: No document could hold more steps.
MAX_REQUESTS = 1020

_TOKEN = re.compile(
    r"""\\(?P<escaped>[\[\]{}])
    |(?P<plain>\[\]|\[[0-9a-fA-F.]*:[0-9a-fA-F.]*:[^\]]*\]|[^\[\]{}\\]+|\\)
    |\{(?P<choices>[^\[\]{}]+)\}
    |\[(?P<first>[0-9]{1,18}|[A-Za-z])-(?P<last>[0-9]{1,18}|[A-Za-z])(?::(?P<step>[1-9][0-9]{0,8}))?\]
    |.""",
    re.VERBOSE,
)


def expanded(url: str) -> list[str]:
    """Each URL in curl's order, or none if curl would refuse its brackets."""
    pieces = []
    for token in _TOKEN.finditer(url):
        if token["first"]:
            pieces.append(counted(token["first"], token["last"], int(token["step"] or 1)))
        elif token["choices"]:
            pieces.append(token["choices"].split(","))
        else:
            pieces.append([token[token.lastgroup]] if token.lastgroup else [])
    within_limit(math.prod(map(len, pieces)))
    return list(map("".join, product(*pieces)))


def counted(first: str, last: str, step: int = 1) -> list[str]:
    """From one number or letter up to another. A leading zero sets the numbers' width."""
    if first.isdecimal() and last.isdecimal():
        numbers = range(int(first), int(last) + 1, step)
        within_limit(len(numbers))
        return [str(each).zfill(len(first) if first[0] == "0" else 0) for each in numbers]
    are_letters = first.isalpha() and last.isalpha()
    return list(map(chr, range(ord(first), ord(last) + 1, step))) if are_letters else []


def within_limit(requests: int) -> None:
    """Refuse more than `MAX_REQUESTS`."""
    if requests > MAX_REQUESTS:
        raise LabError("import.too_many", max=MAX_REQUESTS)
