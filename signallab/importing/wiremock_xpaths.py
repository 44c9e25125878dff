"""WireMock's XPaths, rewritten so that they need no prefixes to be declared."""

import re
from collections.abc import Mapping

from signallab.errors import LabError
from signallab.importing.conditions import Unsupported
from signallab.templating import markup

_NAME = r"[^\W\d][\w.-]*"
_TOKEN = re.compile(rf"""'[^']*'|"[^"]*"|{_NAME}(?::(?:{_NAME}|\*))?|[0-9.]+|//|::|[!<>]=|\S""")
#: After these comes a value, so a name there is no operator such as `and`.
_BEFORE_A_VALUE = {"", "@", "::", "(", "[", ",", "/", "//", "|", "+", "-", "=", "!=", "<", ">"}
_BEFORE_A_VALUE |= {"<=", ">=", "and", "or", "div", "mod"}


def plain_xpath(path: str, namespaces: Mapping[str, str]) -> str | None:
    """None if it has a prefix that `namespaces` lacks, with which WireMock matches nothing."""
    tokens = _TOKEN.findall(path)
    if not namespaces and "namespace-uri" in tokens:  # WireMock then reads without namespaces.
        raise Unsupported(f"matchesXPath {path}")
    rewritten = []
    for at, token in enumerate(tokens):
        before, after = "".join(tokens[at - 1 : at]), "".join(tokens[at + 1 : at + 2])
        if not re.match(_NAME, token) or before not in _BEFORE_A_VALUE or after in ("(", "::"):
            rewritten.append(f" {token} " if token in ("and", "or", "div", "mod", "-") else token)
            continue
        prefix, _, name = token.rpartition(":")
        if prefix and prefix not in namespaces:
            return None
        tests = [f"local-name()='{name}'"] if name != "*" else []
        if namespaces:
            tests.append(f'namespace-uri()="{namespaces.get(prefix, "")}"')
        elif _is_lone_descendant(tokens, at):
            tests = [f"name()='{name}'"]
        rewritten.append(f"*[{' and '.join(tests)}]")
    try:
        markup.xpath("".join(rewritten))
    except LabError:
        raise Unsupported(f"matchesXPath {path}") from None
    return "".join(rewritten)


def finds_elements(path: str) -> bool:
    """Whether it ends at elements, rather than at text, attributes or a function's result."""
    outline = re.sub(r"""'[^']*'|"[^"]*\"""", "", path)
    while (shorter := re.sub(r"\[[^\[\]]*\]", "", outline)) != outline:
        outline = shorter
    is_function = re.match(rf"\s*{_NAME}\s*\(", outline)
    return not is_function and not re.search(r"(?:text\(\)|@[\w.:*-]+)[\s)]*$|[=<>]", outline)


def _is_lone_descendant(tokens: list[str], at: int) -> bool:
    """Without namespaces WireMock overlooks an element's prefix, except in a path that is just
    `//name`, perhaps with predicates that are not about position."""
    start = at - 2 - (tokens[at - 2 : at - 1] == ["."])
    if at == 0 or tokens[at - 1] != "//" or (start >= 0 and tokens[start] not in _BEFORE_A_VALUE):
        return False
    depth = 0
    for place, token in enumerate(tokens[at + 1 :], at + 1):
        if depth == 0 and token != "[":
            return token not in ("/", "//")
        is_index = token.isdigit() and (tokens[place - 1], *tokens[place + 1 :][:1]) == ("[", "]")
        if depth == 1 and (is_index or token in ("last", "position")):
            return False
        depth += (token == "[") - (token == "]")
    return True
