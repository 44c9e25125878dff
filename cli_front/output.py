"""Results go to stdout, and progress and reasons to stderr. All text passes through here."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import msgspec

from signallab.errors import LabError
from signallab.problems import Exit, Problem, exit_code
from signallab.settings import choose_language
from signallab.text import printable
from signallab.wording import Wording, wording
from signallab.wording.columns import aligned

_STYLES = {"good": "32", "bad": "31", "warning": "33", "faint": "2", "heading": "1"}
#: JSON allows these as they are, but a terminal obeys them or a reader ends the line at them.
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}
#: What a GitHub runner takes for a command: `::` at the start of a line, or `##[` anywhere.
_WORKFLOW_COMMAND = re.compile(r"^(\s*:)(?=:)|(#)(?=#\[)", re.MULTILINE)
_ANNOTATION_TEXT = str.maketrans({"%": "%25"})
_ANNOTATION_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


class Output:
    """What a command prints through: text for people, or with --json one object a line."""

    def __init__(self) -> None:
        self.json = False
        #: True once the reader of stdout has gone. A command without an end should then stop.
        self.closed = False
        self._language: str | None = None
        self._warned: set[str] = set()
        self._on_github = os.environ.get("GITHUB_ACTIONS") == "true"

    def speak(self, language: str) -> None:
        """Use this language from now on, as `--lang` asks."""
        self._language = choose_language(language)

    @property
    def language(self) -> str:
        """The language in use: that of `--lang`, else the environment's."""
        if self._language is None:
            # Set first, so that an unknown SIGNALLAB_LANG is refused in English.
            self._language = "en"
            self._language = choose_language()
        return self._language

    @property
    def words(self) -> Wording:
        """The catalogue of messages in that language."""
        return wording(self.language)

    def result(self, value: Any, *lines: str) -> None:
        """Print a result: the value with --json, else the lines."""
        if self.json:
            self.data(value)
        else:
            for line in lines:
                self.line(line)

    def data(self, value: Any, indent: int | None = None) -> None:
        """Print a value, which may hold structs, as JSON in UTF-8."""
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, indent=indent)
        if self._on_github:
            text = text.replace("##[", "#\\u0023[")
        self._write(sys.stdout, f"{text.translate(_JSON_ESCAPES)}\n", "utf-8")

    def event(self, kind: str, value: Any = None, /, **more: Any) -> None:
        """With --json, print a line of this `type` with the keys of a struct or a dict."""
        if self.json:
            self.data({"type": kind} | msgspec.to_builtins(value or {}) | more)

    def line(self, text: str, style: str | None = None) -> None:
        """A line of the result. With --json it is left out."""
        if not self.json:
            self._say(sys.stdout, text, style)

    def note(self, text: str, style: str | None = None) -> None:
        """A line of progress, or a reason. With --json it is left out."""
        if not self.json:
            self._say(sys.stderr, text, style)

    def body(self, text: str, exact: bytes = b"") -> None:
        """Print a peer's answer: exactly into a pipe or a file, and escaped on a terminal."""
        if (sys.stdout and sys.stdout.isatty()) or self._on_github:
            shown = self._inert(printable(text.replace("\r\n", "\n"), one_line=False))
            self._write(sys.stdout, shown.removesuffix("\n") + "\n" if shown else "")
        else:
            self._write(sys.stdout, exact or text, "utf-8")

    def table(self, rows: Iterable[Sequence[Any]], heading: Sequence[str] = ()) -> None:
        """Rows in columns. Nothing is wrapped or cut, so a name can be copied or found by grep."""
        cells = [[printable(str(cell)) for cell in row] for row in (heading, *rows) if row]
        for number, line in enumerate(aligned(cells)):
            self.line(line, "heading" if heading and not number else None)

    def labels(self, *names: str) -> list[str]:
        """The headings of a table's columns, which are the catalogue's `label.*` entries."""
        return [self.words.text(f"label.{name}") for name in names]

    def warn(self, warnings: Iterable[Problem]) -> None:
        """Warnings go to stderr, also with --json, and each only once."""
        for each in warnings:
            text = self.words.text("cli.warning", message=self.words.problem(each))
            if text not in self._warned:
                self._warned.add(text)
                self._say(sys.stderr, text, "warning")

    def failure(self, problems: Sequence[Problem], status: Exit | None = None, **more: Any) -> Exit:
        """Report what went wrong, and return the exit code for it."""
        status = status or exit_code(problems[0])
        try:
            words = self.words
        except LabError as error:
            return self.failure(error.problems)
        errors = [words.error(each) for each in problems]
        if len(errors) > 1:
            more["problems"] = errors
        self.event("error", error=errors[0], exit_code=int(status), **more)
        for each, worded in zip(problems, errors, strict=True):
            self.note(worded["message"], "bad")
            self.annotate(worded["message"], title=each.code, file=each.params.get("file"))
        return status

    def annotate(self, message: str, **properties: str | None) -> None:
        """In GitHub Actions, make a failure an annotation."""
        if self._on_github:
            listed = ",".join(
                f"{name}={printable(value).translate(_ANNOTATION_PROPERTY)}"
                for name, value in properties.items()
                if value
            )
            text = printable(message).translate(_ANNOTATION_TEXT)
            self._write(sys.stderr if self.json else sys.stdout, f"::error {listed}::{text}\n")

    def flush(self) -> None:
        """Flush what others printed, while a broken pipe can still be met quietly."""
        for stream in (sys.stdout, sys.stderr):
            self._write(stream, "")

    def _say(self, stream: TextIO, text: str, style: str | None) -> None:
        shown = self._inert(printable(text))
        if style and is_terminal(stream) and not os.environ.get("NO_COLOR"):
            shown = f"\x1b[{_STYLES[style]}m{shown}\x1b[0m"
        self._write(stream, shown + "\n")

    def _inert(self, text: str) -> str:
        """Break up what a GitHub runner would take for a command."""
        return _WORKFLOW_COMMAND.sub(r"\1\2 ", text) if self._on_github else text

    def _write(self, stream: TextIO | None, data: str | bytes, encoding: str | None = None) -> None:
        if stream is None:  # It was closed before we started.
            return
        if isinstance(data, str):
            data = data.encode(encoding or stream.encoding, "backslashreplace")
        try:
            stream.flush()
            stream.buffer.write(data)
            stream.buffer.flush()
        except OSError as error:
            # The work goes on without its reader, so its report and exit code are still true.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            self.closed |= stream is sys.stdout
            if stream is sys.stdout and not isinstance(error, BrokenPipeError):
                raise LabError("file.unwritable", path="stdout", detail=error.strerror) from None


def is_terminal(stream: TextIO | None) -> bool:
    """Whether the stream can show colours and live bars."""
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"
