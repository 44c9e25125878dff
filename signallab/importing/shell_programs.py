"""What the programs that people put in front of curl would print. None of them is run."""

import base64
import re
from typing import NamedTuple

from signallab.importing.curl_draft import CurlDraft
from signallab.importing.curl_globs import counted
from signallab.importing.placeholders import Placeholder
from signallab.importing.shell_syntax import unescaped

_JQ_PATH = re.compile(r"(?=\.)(?:\.[A-Za-z_]\w*|\.?\[[0-9]{1,9}\])+")
_GENERATED = {
    ("uuidgen",): "uuid",
    ("date", "+%s"): "now // 1000",
    ("date", "+%s%3N"): "now",
    ("date", "-u", "+%F"): "date()",
    ("date", "-u", "+%Y-%m-%d"): "date()",
    ("date", "-u", "+%Y-%m-%dT%H:%M:%SZ"): 'date("%Y-%m-%dT%H:%M:%SZ")',
}


class JqQuery(NamedTuple):
    """`path` suits JSONPath and templates. Unless it `is_raw`, a string keeps its quotes."""

    path: str
    is_raw: bool


def jq_query(words: list[str]) -> JqQuery | None:
    """What a command asks for, if it is jq with a plain path."""
    rest = [word for word in words if word not in ("-r", "--raw-output")]
    if len(rest) != 2 or rest[0] != "jq" or not _JQ_PATH.fullmatch(rest[1]):
        return None
    return JqQuery(rest[1].replace(".[", "["), len(rest) < len(words))


def output(words: list[str], given: str | None, draft: CurlDraft) -> str | None:
    """What a command prints when its standard input is `given`, or None if that is not known."""
    if tuple(words) in _GENERATED:
        return draft.generated(f"$({words[0]})", _GENERATED[tuple(words)]) + "\n"
    match words:
        case [] | ["cat"] | ["cat", "-"]:
            return given
        case ["cat", *paths] if not any(each.startswith("-") for each in paths):
            return "".join(map(draft.read, paths))
        case ["echo", "-n", *rest]:
            return " ".join(rest)
        case ["echo", "-e", *rest]:
            return unescaped(" ".join(rest)) + "\n"
        case ["echo", *rest] if not (rest and re.fullmatch("-[neE]+", rest[0])):
            return " ".join(rest) + "\n"
        case ["printf", form, *values] if form.count("%") == form.count("%s") == len(values):
            pieces = unescaped(form).split("%s")
            return "".join(a + b for a, b in zip(pieces, [*values, ""], strict=False))
        case ["seq", *ends] if len(ends) in (1, 2) and re.fullmatch("[0-9]{1,18}", "".join(ends)):
            first, last = ["1", *ends][-2:]
            return "".join(f"{int(each)}\n" for each in counted(first, last))
    return None if given is None else _filtered(words, given, draft)


def _filtered(words: list[str], given: str, draft: CurlDraft) -> str | None:
    unknown = draft.placeholders_in(given)
    match words:
        case ["tr", "-d", "\\n"]:
            return given.replace("\n", "")
        case ["base64"] if not unknown:
            return base64.encodebytes(given.encode(errors="surrogateescape")).decode()
        case ["base64", "-w0"] | ["base64", "-w", "0"] if not unknown:
            return base64.b64encode(given.encode(errors="surrogateescape")).decode()
    query = jq_query(words)
    # An answer that a variable holds is read as JSON by a template, too.
    if query and unknown and len(given.strip()) == 1 and unknown[0].expression.isidentifier():
        expression = unknown[0].expression + query.path
        expression = expression if query.is_raw else f"json({expression})"
        return draft.mark(Placeholder(f"$(jq {query.path})", expression)) + "\n"
    return None
