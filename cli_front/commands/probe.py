"""`signallab probe`."""

import shlex
import sys
from typing import Annotated, Any, Literal

from typer import Argument, Option

from cli_front.output import Output
from cli_front.probe import control
from cli_front.probe.control import ProbeQuestion, ask
from cli_front.probe.lint import lint as find_problems
from cli_front.probe.lint import tools_of
from signallab.documents.files import parse_json
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.problems import Exit
from signallab.text import compact_json


def start(
    out: Output,
    command: Annotated[
        list[str] | None, Argument(help="The server, after --. [default: signallab mcp]")
    ] = None,
    engine: Annotated[
        str | None, Option(metavar="URL", help="Point signallab mcp at this lab host.")
    ] = None,
    fixture: Annotated[
        Literal["crasher"] | None, Option(help="Add tools whose services crash.")
    ] = None,
) -> None:
    """Start a session in the background, in place of any earlier one."""
    words = list(command or (sys.executable, "-P", "-m", "cli_front", "mcp"))
    words += ["--server", engine] if engine else []
    words += ["--fixture", fixture] if fixture else []
    control.start(words)
    out.result({"command": words}, out.words.text("probe.started", command=shlex.join(words)))


def tools(out: Output) -> None:
    """Print the result of tools/list, every page of it."""
    for page in ask(ProbeQuestion("tools")):
        _verbatim(page, out)


def call(
    out: Output,
    name: Annotated[str, Argument(help="The tool.")],
    arguments: Annotated[str, Argument(metavar="[JSON]", help="Its arguments, an object.")] = "{}",
) -> None:
    """Print the result of tools/call, after a line [isError] if it is one."""
    given, _ = read(parse_json(arguments, "JSON"), dict[str, Any])
    result = ask(ProbeQuestion("call", {"name": name, "arguments": given}))
    if isinstance(result, dict) and result.get("isError"):
        out.line("[isError]")
    _verbatim(result, out)


def logs(out: Output) -> None:
    """Print the server's stderr and its notifications."""
    lines = ask(ProbeQuestion("logs"))
    out.result({"lines": lines}, *lines)


def stop(out: Output) -> None:
    """End the session and everything it started."""
    try:
        ask(ProbeQuestion("stop"))
    except LabError as error:
        if error.code != "probe.no_session":
            raise
        out.result({"stopped": False}, out.words.problem(error.problem))
    else:
        out.result({"stopped": True}, out.words.text("probe.stopped"))


def lint(out: Output) -> Exit:
    """Report what real clients would reject, stray output on stdout, and the tool list's size."""
    listed = tools_of(ask(ProbeQuestion("tools")))
    problems = list(map(out.words.error, find_problems(listed, ask(ProbeQuestion("noise")))))
    characters = len(compact_json(listed))
    lines = [f"{each['message']} [{each['code']}]" for each in problems]
    out.result(
        {"tools": len(listed), "characters": characters, "problems": problems},
        *(lines or [out.words.text("probe.clean")]),
        out.words.text("probe.size", count=len(listed), characters=characters),
    )
    return Exit.FAILED if problems else Exit.PASSED


def _verbatim(result: Any, out: Output) -> None:
    out.data(result, indent=None if out.json else 2)


probe = {each.__name__: each for each in (start, tools, call, logs, stop, lint)}
