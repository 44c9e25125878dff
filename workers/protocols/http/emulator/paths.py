"""Path patterns, such as `/users/:name:activate` and `/files/*`. No I/O."""

import re
from urllib.parse import unquote

#: A colon after a letter or a digit is plain text, as in `/v1/things:batchGet`.
_PARAMETER = re.compile(r":\{([^{}]+)\}|(?<![\w}]):(\w+(?:-\w+)*)")


def segments(path: str) -> list[str]:
    """A path's segments, decoded after splitting so that `%2F` stays inside its segment."""
    pieces = path.rstrip("/").split("/")[1:]
    return [unquote(piece) for piece in pieces] if "%" in path else pieces


def spelling(pattern: str) -> str:
    """A regex for the paths whose literal parts are spelt exactly as in this pattern."""
    texts = _PARAMETER.split(pattern.removesuffix("/*"))[::3]
    rest = "(?:/.*)?" if pattern.endswith("/*") else ""
    return f"^{'[^/]+'.join(map(re.escape, texts))}{rest}$"


class _Mixed:
    """A segment with parameters between pieces of text. Each takes at least one character."""

    def __init__(self, texts: list[str], names: list[str]) -> None:
        self._first, *self._between, self._last = texts
        self._names = names

    def take(self, segment: str, params: dict[str, str]) -> bool:
        """If the segment matches, add its parameters to `params`. Earlier ones are greedy."""
        if not segment.startswith(self._first):
            return False
        rest = segment[len(self._first) :]
        if not rest.endswith(self._last):
            return False
        rest = rest.removesuffix(self._last)
        for text, name in zip(reversed(self._between), reversed(self._names), strict=False):
            at = rest.rfind(text, 1, len(rest) - 1)
            if at < 0:
                return False
            rest, params[name] = rest[:at], rest[at + len(text) :]
        params[self._names[0]] = rest
        return bool(rest)


class PathPattern:
    """A compiled path. `literals` has each segment's text, or None where it has a parameter."""

    def __init__(self, pattern: str) -> None:
        written = pattern.rstrip("/").split("/")[1:]
        self.takes_rest = written[-1:] == ["*"]
        self.literals: list[str | None] = []
        #: The parameters that are whole segments, each with its position.
        self.names: list[tuple[str, int]] = []
        self.mixed: list[tuple[_Mixed, int]] = []
        for at, segment in enumerate(written[:-1] if self.takes_rest else written):
            pieces = _PARAMETER.split(segment)
            texts = [unquote(each) for each in pieces[::3]]
            names = [one or other for one, other in zip(pieces[1::3], pieces[2::3], strict=True)]
            self.literals.append(None if names else texts[0])
            if texts == ["", ""]:
                self.names.append((names[0], at))
            elif names:
                self.mixed.append((_Mixed(texts, names), at))

    def params(self, given: list[str]) -> dict[str, str] | None:
        """The value of each parameter, or None if these segments do not match."""
        extra = len(given) - len(self.literals)
        if extra < 0 or (extra and not self.takes_rest):
            return None
        for literal, segment in zip(self.literals, given, strict=False):
            fits = bool(segment) if literal is None else segment == literal
            if not fits:
                return None
        params = {name: given[at] for name, at in self.names}
        return params if all(each.take(given[at], params) for each, at in self.mixed) else None
