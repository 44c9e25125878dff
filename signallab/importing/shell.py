"""Works out what a shell script would give to curl. Nothing is run.

It follows variables, `for` loops, pipes and files, and knows the few programs that people put in
front of curl. Whatever else the script does is a warning.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import PurePosixPath

from signallab.documents.attachments import MAX_FILE_BYTES
from signallab.documents.files import MAX_DEPTH
from signallab.errors import LabError
from signallab.importing import shell_programs
from signallab.importing.curl_draft import CurlDraft
from signallab.importing.curl_globs import MAX_REQUESTS, within_limit
from signallab.importing.placeholders import Placeholder
from signallab.importing.shell_syntax import (
    Choices,
    Piece,
    Pipeline,
    Script,
    SimpleCommand,
    Unquoted,
    Variable,
    Word,
    parse,
)

#: Takes curl's arguments and its standard input. Says whether curl prints just the answer's body.
Curl = Callable[[list[str], str | None], bool]

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=")
_DECLARING = ("export", "local", "readonly", "declare")
_BEFORE_A_PROGRAM = ("$", "sudo", "time", "command", "then", "else")
#: These change nothing that is sent.
_HARMLESS = ("echo", "printf", "set", "exit", "true", "wait", "fi", "jq", "cat")
#: Loops and variables can make a short script long, so its expanded words have a limit in all.
_MAX_EXPANDED = 4 * MAX_FILE_BYTES
_LEAST_WORD = 1024


class Shell:
    """Goes through a script, and calls `curl` wherever the script would."""

    def __init__(self, draft: CurlDraft, curl: Curl) -> None:
        self._draft = draft
        self._curl = curl
        self._variables: dict[str, str] = {}
        self._expanded = 0

    def run(self, lines: str) -> None:
        """Add the script's steps to the draft."""
        try:
            for number, pipeline in enumerate(parse(lines), 1):
                self._draft.notes.place = f"curl {number}"
                self._run(pipeline)
        except RecursionError:
            raise LabError("file.too_deep", path="curl", max=MAX_DEPTH) from None

    def _run(self, pipeline: Pipeline) -> None:
        first = pipeline.commands[0]
        if pipeline.body is not None:
            self._loop(first, pipeline.body)
        elif pipeline.is_fallback:
            if first.name not in _HARMLESS:
                self._draft.notes.left_out(f"|| {first.name}")
        elif not self._assigns(first):
            self._output(pipeline.commands, wanted_as=None)

    def _loop(self, head: SimpleCommand, body: Script) -> None:
        words = self._words(head.words)
        is_for = words[0] == "for" and words[2:3] == ["in"]
        if not is_for:  # Its body is taken once.
            self._draft.notes.left_out(words[0])
        for value in words[3:] if is_for else [None]:
            if value is not None:
                self._variables[words[1]] = value
            for pipeline in body:
                self._run(pipeline)

    def _assigns(self, command: SimpleCommand) -> bool:
        """Carry out a command that is nothing but `NAME=value` words, if it is one."""
        words = command.words[command.name in _DECLARING :]
        names = list(map(_assigned_name, words))
        if not all(names):
            return False
        for name, word in zip(names, words, strict=True):
            value = self._text(word, wanted_as=name).partition("=")[2]
            self._variables[name] = self._draft.assigned(name, value)
        return True

    def _output(self, commands: list[SimpleCommand], wanted_as: str | None) -> str | None:
        """What a pipeline prints, or None if that is not known.

        `wanted_as` names the value, and is None if the output only goes to the terminal.
        """
        text: str | None = None
        for at, command in enumerate(commands):
            words = self._program(command)
            name = PurePosixPath(words[0]).name.lower() if words else ""
            text = self._input(command, text)
            if name in ("curl", "curl.exe"):
                prints_body = self._curl(words[1:], text)
                return self._answer(commands[at + 1 :], wanted_as if prints_body else None)
            is_read = wanted_as is not None or at + 1 < len(commands) or command.redirections
            if not is_read:
                self._without_output(words)
                return None
            text = shell_programs.output(words, text, self._draft)
            if text is None and wanted_as is None and name not in _HARMLESS:
                self._draft.notes.left_out(self._draft.shown(name))
            self._write(command, text)
        return text

    def _program(self, command: SimpleCommand) -> list[str]:
        """Its words, from the program's name on."""
        words = list(command.words)
        while words and (name := _assigned_name(words[0])):
            self._draft.notes.left_out(name)  # It is for the program's environment.
            del words[0]
        expanded = self._words(words)
        while expanded and expanded[0] in _BEFORE_A_PROGRAM:
            del expanded[0]
        return expanded

    def _without_output(self, words: list[str]) -> None:
        if len(words) == 2 and words[0] == "sleep":
            with suppress(ValueError, OverflowError):
                pause_ms = round(float(words[1].removesuffix("s")) * 1000)
                if 0 <= pause_ms <= 60_000:
                    self._draft.pause(pause_ms)
                    return
        if words and words[0] not in _HARMLESS:
            # The line may belong to the one before, whose backslash is missing.
            self._draft.notes.left_out(self._draft.shown(words[0]).partition("=")[0])

    def _input(self, command: SimpleCommand, piped: str | None) -> str | None:
        if "<<" in command.redirections:
            return self._text(command.redirections["<<"])
        if "<" in command.redirections:
            return self._draft.read(self._text(command.redirections["<"]))
        return piped

    def _write(self, command: SimpleCommand, text: str | None) -> None:
        for operator in (">", ">>"):
            if operator in command.redirections and text is not None:
                path, written = self._text(command.redirections[operator]), self._draft.written
                written[path] = (written.get(path, "") if operator == ">>" else "") + text

    def _answer(self, following: list[SimpleCommand], wanted_as: str | None) -> str | None:
        """The body of the answer, or the part of it that `jq` takes."""
        if any(["curl"] in command.words for command in following):
            self._draft.notes.left_out(f"| {following[-1].name}")
        if wanted_as is None or len(following) > 1 or not self._draft.has_steps:
            return None
        if not following:
            return self._draft.extracted(wanted_as, "body")
        query = shell_programs.jq_query(self._words(following[0].words))
        if not query:
            return None
        value = self._draft.extracted(wanted_as, "json", f"${query.path}")
        return value if query.is_raw else self._draft.encoded(value, str, "json")

    def _words(self, words: list[Word]) -> list[str]:
        """Expand words as bash does. An unquoted variable or substitution is split at blanks."""
        found: list[list[str]] = []
        for word in words:
            options = [each.options if isinstance(each, Choices) else [each] for each in word]
            within_limit(math.prod(map(len, options)))
            for pieces in product(*options):
                is_open = False
                for piece in pieces:
                    value = self._value(piece)
                    is_whole = getattr(piece, "is_quoted", True)
                    for at, part in enumerate([value] if is_whole else re.split("[ \t\n]+", value)):
                        is_open &= not at
                        if is_open:
                            found[-1].append(part)
                        elif part or is_whole:
                            found.append([part])
                            is_open = True
                self._count(_LEAST_WORD)
        return list(map("".join, found))

    def _text(self, word: Word, wanted_as: str = "") -> str:
        return "".join(self._value(piece, wanted_as) for piece in word)

    def _value(self, piece: Piece, wanted_as: str = "") -> str:
        if isinstance(piece, str):
            value = piece
        elif isinstance(piece, Choices):
            value = f"{{{','.join(piece.options)}}}"
        elif isinstance(piece, Unquoted):
            self._draft.notes.warn("curl.as_it_stands", what=piece.text)
            value = piece.text
        elif isinstance(piece, Variable):
            value = self._variable(piece)
        else:
            is_one = len(piece.script) == 1 and piece.script[0].body is None
            output = self._output(piece.script[0].commands, wanted_as) if is_one else None
            if output is None:
                name = piece.script[0].commands[0].name if piece.script else ""
                output = self._draft.not_run(f"$({name} …)" if name else piece.source, wanted_as)
            value = output.rstrip("\n")
        self._count(len(value))
        return value

    def _variable(self, variable: Variable) -> str:
        value = self._variables.get(variable.name)
        if not value and variable.default is not None:
            return self._text(variable.default)
        if value is None and variable.name == "RANDOM":
            return self._draft.generated("$RANDOM", "random_int(0, 32767)")
        return self._draft.mark(Placeholder(f"${variable.name}")) if value is None else value

    def _count(self, characters: int) -> None:
        self._expanded += characters
        if self._expanded > _MAX_EXPANDED:
            raise LabError("import.too_many", max=MAX_REQUESTS)


def _assigned_name(word: Word) -> str:
    found = _ASSIGNMENT.match(word[0]) if word and isinstance(word[0], str) else None
    return found[1] if found else ""
