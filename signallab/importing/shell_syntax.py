"""Reads command lines as bash or Windows' cmd would, into pipelines of commands made of words."""

import codecs
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from signallab.errors import LabError
from signallab.importing.curl_globs import counted


class Variable(NamedTuple):
    """`$NAME`, or `${NAME:-default}`."""

    name: str
    is_quoted: bool
    default: "Word | None" = None


class Substitution(NamedTuple):
    """`$(script)`. The script is empty for any other kind of expansion, such as arithmetic."""

    source: str
    is_quoted: bool
    script: "Script"


class Choices(NamedTuple):
    """`{a,b}` or `{1..3}`, which repeats its word."""

    options: list[str]


class Unquoted(NamedTuple):
    """A shell's own syntax where people mean text: a URL's `&`, `<id>`, or JSON's `{`."""

    text: str


Piece = str | Variable | Substitution | Choices | Unquoted
Word = list[Piece]


@dataclass
class SimpleCommand:
    """A program's words, and its redirections."""

    words: list[Word] = field(default_factory=list)
    #: By the operator: `<`, `>`, `>>`, or `<<` for a text that is given in place.
    redirections: dict[str, Word] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Its first word, if that is plain text."""
        first = self.words[0] if self.words else []
        return first[0] if len(first) == 1 and isinstance(first[0], str) else ""


@dataclass
class Pipeline:
    """Commands joined by `|`. For a loop, the only command is its head, such as `for id in 1 2`."""

    commands: list[SimpleCommand]
    #: Whether it follows `||`, and so runs only after a failure.
    is_fallback: bool = False
    body: "Script | None" = None


Script = list[Pipeline]

_BLANK = re.compile(r"(?:[^\S\n]|[\\`][ \t]*(?:\n|\Z)|\#[^\n]*)*+")
_SEPARATOR = re.compile(r"\|\||&&|&(?!>)|[|;\n]|\Z")
_REDIRECTION = re.compile(r"(?!<[\w.-]+>)(?P<stream>[0-9&]?)(?P<operator><<[<-]?|>>|>&|[<>])[ \t]*")
_WORD_END = re.compile(r"[\s;|>]|<(?![\w.-]+>)|&(?=[&>\s]|\Z)|\Z")
_UNQUOTED = re.compile(
    r"""(?P<continued>[\\`][ \t]*(?:\n|\Z))
    |'(?P<single>[^']*)'
    |\$'(?P<ansi>(?:[^'\\]|\\.)*+)'
    |(?P<double>")
    |[“‘](?P<typeset>[^”’]*)[”’]
    |\\(?P<escaped>.)
    |\{(?P<first>[0-9]{1,9}|[A-Za-z])\.\.(?P<last>[0-9]{1,9}|[A-Za-z])\}
    |\{(?P<choices>[\w.-]*+(?:,[\w.-]*+)++)\}
    |(?P<unquoted><[\w.-]+>|&|\{(?=[^\s{},]{0,200}+,))
    |(?P<plain>[\w./:=,@%?+-]++|[^'])""",
    re.VERBOSE | re.DOTALL,
)
_EXPANSION = re.compile(
    r"""\$(?P<bare>[A-Za-z_][A-Za-z0-9_]*)
    |\$\{(?P<braced>[A-Za-z_][A-Za-z0-9_]*)(?:\}|(?P<default>:?[-=])|:?\?[^}]*\})
    |(?P<other>\$\(\([^\n]*?\)\)|\$\{[^}\n]*\}|\$[0-9@*#?$!])
    |(?P<command>\$\()
    |`(?![ \t]*\n)(?P<backticks>[^`\n]+)`""",
    re.VERBOSE,
)
_QUOTED = re.compile(r'\\\n|\\(?P<escaped>[$`"\\])|(?P<plain>[^"\\$`}]++|.)', re.DOTALL)
_ANSI_ESCAPE = re.compile(
    r"""(?:\\x[0-9a-fA-F]{2}|\\[0-3]?[0-7]{1,2})+|(?:\\u[0-9a-fA-F]{4})+|\\[abefnrtv\\'"?]"""
)
_CMD = re.compile(r'(?P<slashes>\\*+)"|(?P<space>\s)|(?P<plain>\\+|.)', re.DOTALL)
#: What often comes along with copied lines: Markdown's fences, and a prompt.
_DECORATION = re.compile(r"(?m)^```\w*[ \t]*$|^[ \t]*[$>%][ \t]*(?=curl\b)|\A\$ ")


def parse(lines: str) -> Script:
    """Parse the lines. Nothing is run, and no variable is looked up."""
    lines = _DECORATION.sub("", lines.replace("\r\n", "\n"))
    if re.search(r'\s\^"|\s\^[ \t]*\n', lines):
        return [
            Pipeline([SimpleCommand([[word] for word in words])]) for words in _cmd(lines) if words
        ]
    return _ShellParser(lines).script()


def unescaped(text: str) -> str:
    """The text of `$'...'`. Bytes that are not UTF-8 become surrogates, as in file names."""
    return _ANSI_ESCAPE.sub(_ansi_character, text)


class _ShellParser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._open_substitutions = 0
        #: The commands of this line that wait for a here-document, with its operator and marker.
        self._waiting: list[tuple[SimpleCommand, str, str]] = []

    def script(self, *, is_body: bool = False) -> Script:
        """Up to the end, the `)` of a substitution, or the `done` of a loop's body."""
        script: Script = []
        separator = ""
        while self._at < len(self._text) and not self._is_closing():
            command = self._command()
            if command.name == "do":
                del command.words[0]
            if command.words and separator == "|" and script:
                script[-1].commands.append(command)
            elif command.words:
                script.append(Pipeline([command], is_fallback=separator == "||"))
            following = self._separator()
            separator = following if command.words else separator  # A line may end in `|`.
            if command.name == "done" and is_body:
                return script[:-1]
            if command.name in ("for", "while", "until"):
                script[-1].body = self.script(is_body=True)
        return script

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found

    def _is_closing(self) -> bool:
        return self._open_substitutions > 0 and self._text.startswith(")", self._at)

    def _unclosed(self, at: int) -> LabError:
        return LabError("curl.quote_open", line=self._text.count("\n", 0, at) + 1)

    def _separator(self) -> str:
        found = self._take(_SEPARATOR)
        if found and found[0] == "\n":
            for command, operator, marker in self._waiting:
                command.redirections["<<"] = self._here_document(operator, marker)
            self._waiting = []
        return found[0] if found else ""

    def _command(self) -> SimpleCommand:
        command = SimpleCommand()
        while self._take(_BLANK) and not self._is_closing():
            if _SEPARATOR.match(self._text, self._at):
                break
            redirection, start = self._take(_REDIRECTION), self._at
            word = self._word()
            if not redirection:
                command.words.append(word)
            elif redirection["operator"] == "<<<":
                command.redirections["<<"] = [*word, "\n"]
            elif redirection["operator"].startswith("<<"):
                marker = self._text[start : self._at]
                self._waiting.append((command, redirection["operator"], marker))
            elif redirection["stream"] != "2":
                command.redirections[redirection["operator"]] = word
        return command

    def _here_document(self, operator: str, marker: str) -> Word:
        bare = re.sub(r"""['"\\]""", "", marker)
        end = re.compile(rf"(?m)^[ \t]*{re.escape(bare)}[ \t]*(?:\n|\Z)|\Z")
        found = end.search(self._text, self._at)
        assert found  # The end of the text ends it too.
        text, self._at = self._text[self._at : found.start()], found.end()
        if operator == "<<-":
            text = re.sub(r"(?m)^\t+", "", text)
        return _ShellParser(text)._quoted("") if marker == bare else [text]

    def _word(self) -> Word:
        word: Word = []
        while not (_WORD_END.match(self._text, self._at) or self._is_closing()):
            if expansion := self._expansion(is_quoted=False):
                word.append(expansion)
                continue
            token = self._take(_UNQUOTED)
            if not token:
                raise self._unclosed(self._at)
            match token.lastgroup:
                case "double":
                    word += self._quoted('"')
                case "ansi":
                    word.append(unescaped(token["ansi"]))
                case "last":
                    word.append(Choices(counted(token["first"], token["last"]) or [token[0]]))
                case "choices":
                    word.append(Choices(token["choices"].split(",")))
                case "unquoted":
                    word.append(Unquoted(token[0]))
                case kind if kind and kind != "continued":
                    word.append(token[kind])
        return word

    def _quoted(self, closing: str) -> Word:
        """Up to the closing character. A here-document has none, and its quotes are plain text."""
        word: Word = [""]
        start = self._at
        while self._text[self._at : self._at + 1] != closing:
            if expansion := self._expansion(is_quoted=True):
                word.append(expansion)
                continue
            token = self._take(_QUOTED)
            if not token:
                raise self._unclosed(start)
            if closing == "}" and token[0] == '"':
                word += self._quoted('"')
            elif not closing and token["escaped"] == '"':
                word.append(token[0])
            elif token.lastgroup:
                word.append(token[token.lastgroup])
        self._at += len(closing)
        return word

    def _expansion(self, *, is_quoted: bool) -> Variable | Substitution | None:
        found = self._take(_EXPANSION)
        if not found:
            return None
        if name := found["bare"] or found["braced"]:
            return Variable(name, is_quoted, self._quoted("}") if found["default"] else None)
        script = _ShellParser(found["backticks"]).script() if found["backticks"] else []
        if found["command"]:
            self._open_substitutions += 1
            script = self.script()
            if not self._is_closing():
                raise self._unclosed(found.start())
            self._open_substitutions -= 1
            self._at += 1
        return Substitution(self._text[found.start() : self._at], is_quoted, script)


def _ansi_character(escape: re.Match[str]) -> str:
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
