"""Splits command lines into words, as a POSIX shell or Windows' cmd would. Nothing is run."""

import codecs
import re

from signallab.errors import LabError

#: A shell variable stays in its word as its name between these two private characters.
VARIABLE = re.compile("\ue000(\\w+)\ue001")

_VARIABLE = r"\$(?:\{(?P<braced>[A-Za-z_]\w*)\}|(?P<bare>[A-Za-z_]\w*))"
_POSIX = re.compile(
    rf"""(?P<continued>[\\`][ \t]*\n)
    |(?P<space>[^\S\n]+)
    |(?P<end>[\n;]|&&|&(?=\s|\Z)|(?:\||(?<!\S)[0-9]?>)[^\n]*)
    |'(?P<single>[^']*)'
    |\$'(?P<ansi>(?:[^'\\]|\\.)*+)'
    |"(?P<double>(?:[^"\\]|\\.)*+)"
    |[“‘](?P<typeset>[^”’]*)[”’]
    |\\(?P<escaped>.)
    |(?P<comment>(?<!\S)\#[^\n]*)
    |{_VARIABLE}
    |(?P<plain>[^'"\\])""",
    re.VERBOSE | re.DOTALL,
)
_IN_DOUBLE_QUOTES = re.compile(rf'\\\n|\\(?P<escaped>[$`"\\])|{_VARIABLE}')
_ANSI_ESCAPE = re.compile(
    r"""(?:\\x[0-9a-fA-F]{2}|\\[0-3]?[0-7]{1,2})+|(?:\\u[0-9a-fA-F]{4})+|\\[abefnrtv\\'"?]"""
)
_CMD = re.compile(r'(?P<slashes>\\*+)"|(?P<space>\s)|(?P<plain>\\+|.)', re.DOTALL)


def commands(lines: str) -> list[list[str]]:
    """Each command's words. Whatever its output is piped or redirected to is left out."""
    lines = lines.replace("\r\n", "\n")
    is_cmd = re.search(r'\s\^"|\s\^[ \t]*\n', lines)
    return list(filter(None, _cmd(lines) if is_cmd else _posix(lines)))


def _posix(lines: str) -> list[list[str]]:
    found: list[list[str]] = [[]]
    word: list[str] = []
    at = 0
    while at <= len(lines):
        token = _POSIX.match(lines, at) if at < len(lines) else _POSIX.match("\n")
        if not token:
            raise LabError("curl.quote_open", line=lines.count("\n", 0, at) + 1)
        at += len(token[0])
        kind = token.lastgroup or ""
        if kind in ("space", "end") and word:
            found[-1].append("".join(word))
            word = []
        if kind == "end":
            found.append([])
        elif kind == "ansi":
            word.append(_ANSI_ESCAPE.sub(_ansi_character, token[kind]))
        elif kind == "double":
            word.append(_IN_DOUBLE_QUOTES.sub(_expanded, token[kind]))
        elif kind not in ("space", "continued", "comment"):
            word.append(_expanded(token))
    return found


def _expanded(token: re.Match[str]) -> str:
    if token.lastgroup in ("braced", "bare"):
        return f"\ue000{token[token.lastgroup]}\ue001"
    return token[token.lastgroup] if token.lastgroup else ""


def _ansi_character(escape: re.Match[str]) -> str:
    """Bytes that are not UTF-8 are kept as surrogates, as Python keeps them in file names."""
    if escape[0] in ("\\e", "\\?"):
        return "\x1b" if escape[0] == "\\e" else "?"
    characters = codecs.decode(escape[0], "unicode_escape")
    if escape[0][1] == "u":
        return characters.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return characters.encode("latin-1").decode(errors="surrogateescape")


def _cmd(lines: str) -> list[list[str]]:
    """cmd removes its carets, and then the program splits what is left at spaces and quotes."""
    found = []
    for command in re.split(r"\s&[ \t]*\n", lines):
        command = re.sub(r"(?s)\^(?:[ \t]*\n)?(.)", r"\1", command)
        words: list[str] = []
        word: list[str] = []
        is_quoted = False
        for token in _CMD.finditer(f"{command} "):
            if token["slashes"] is not None:
                pairs, is_escaped = divmod(len(token["slashes"]), 2)
                word.append("\\" * pairs + '"' * is_escaped)
                is_quoted ^= not is_escaped
            elif token["plain"] or is_quoted:
                word.append(token[0])
            elif word:
                words.append("".join(word))
                word = []
        if is_quoted:
            raise LabError("curl.quote_open", line=lines.rstrip().count("\n") + 1)
        found.append(words)
    return found
