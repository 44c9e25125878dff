"""The entry point: finds the command, and turns whatever it raises into words and an exit code."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from cli_front.declaring import declare, output_options
from cli_front.head_start import give_head_start
from cli_front.output import Output
from signallab.errors import LabError
from signallab.problems import Exit, problem, unexpected
from signallab.runtime.outputs import guarding_inputs
from signallab.runtime.startup import loading_for_good
from signallab.text import cut, nearest

#: Each command's `module.function` under `commands/`, and its line in `--help`.
COMMANDS = {
    "run": ("run.run", "Run experiments from files or templates."),
    "validate": ("run.validate", "Check experiments without sending anything."),
    "load": ("load.load", "Put a URL under load."),
    "capacity": ("load.capacity", "Find the highest rate at which thresholds hold."),
    "import": ("importing.import_", "Make a journey or an emulator from OpenAPI, HAR and more."),
    "runs": ("listings.runs", "List stored runs, newest first, or delete some."),
    "compare": ("compare.compare", "Compare two runs."),
    "gate": ("gate.gate", "Tell whether a new version is worse than the old."),
    "report": ("report.report", "Write a run, or two, as HTML, PNG, CSV or Markdown."),
    "save": ("save.save", "Keep an experiment under a name."),
    "send": ("send.send", "Send one message: HTTP, WebSocket, gRPC, MCP, MQTT, OSC, UDP."),
    "fire": ("send.fire", "Send a signal from the library."),
    "listen": ("listen.listen", "Show the datagrams that reach a port."),
    "emulate": ("emulate.emulate", "Stand in for a server or a device."),
    "state": ("state.state", "Read or reset the state of a lab host's emulator."),
    "relay": ("relay.relay", "Relay traffic with delay, loss and other faults."),
    "traffic": ("traffic.traffic", "Show what a lab host's relay captured."),
    "cut": ("relay.cut", "Cut the open connections of a lab host's relay."),
    "emulators": ("listings.emulators", "List the emulator library."),
    "templates": ("listings.templates", "List the bundled and the saved experiments."),
    "nodes": ("listings.nodes", "Describe the experiment format, as JSON."),
    "schema": ("schema.schema", "Print the JSON Schema of documents, for editors."),
    "mcp": ("mcp.mcp", "Serve an assistant over MCP on stdin and stdout."),
    "serve": ("serve.serve", "Run a lab host."),
    "token": ("serve.token", "Print a new token for a lab host."),
    "jobs": ("jobs.jobs", "List a lab host's jobs."),
    "logs": ("jobs.logs", "Show the last output of a lab host's job."),
    "steer": ("jobs.steer", "Change the rate, users or length of a running load."),
    "stop": ("jobs.stop", "Stop a lab host's job."),
    "messenger": ("messenger.messenger", "Serve the Signal messenger to an assistant, over MCP."),
    "doorbell": ("messenger.doorbell", "Wake an assistant when a Signal message arrives."),
    "probe": ("probe.probe", "Show exactly what a model gets from an MCP server."),
    "doctor": ("doctor.doctor", "Check this machine, and say how to fix what is wrong."),
    "version": ("version.version", "Print the version."),
}


class _Commands(TyperGroup):
    """Lists the commands from the table, and imports only the one that is asked for."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str, Any, list[str]]:
        name = args[0]
        if name not in COMMANDS:
            _guess_output(ctx.obj, args)
            raise LabError("cli.command_unknown", name=cut(name, 60), **nearest(name, COMMANDS))
        place, summary = COMMANDS[name]
        module, function = place.split(".")
        with loading_for_good():
            body = getattr(import_module(f"cli_front.commands.{module}"), function)
            return name, declare(name, body, summary), args[1:]


def execute(command: Any, name: str, args: Sequence[str]) -> NoReturn:
    """Run what `declare` made as the program called `name`, and exit."""
    out = Output()
    try:
        with command.make_context(name, list(args), obj=out) as context, guarding_inputs():
            status = command.invoke(context) or Exit.PASSED
    except typer.Exit as ending:
        status = ending.exit_code
    except LabError as error:
        status = out.failure(error.problems)
    except typer.TyperException as error:
        _guess_output(out, args)
        path = getattr(getattr(error, "ctx", None), "command_path", name)
        status = out.failure([problem("cli.usage", command=path, detail=error.format_message())])
    except (KeyboardInterrupt, EOFError, typer.Abort):
        status = out.failure([problem("cli.interrupted")], Exit.FAILED)
    except BrokenPipeError:
        status = Exit.FAILED
    except Exception as error:
        status = out.failure([unexpected(error)])
    out.flush()
    sys.exit(int(status))


def _guess_output(out: Output, args: Sequence[str]) -> None:
    """A line that could not be parsed is still answered in the form and language it asked for."""
    words = [part for arg in args for part in arg.split("=", 1)]
    out.json = out.json or "--json" in words
    with suppress(ValueError, IndexError, LabError):
        out.speak(words[words.index("--lang") + 1])


def main() -> NoReturn:
    """Run the `signallab` command on `sys.argv`, and exit with its code."""
    args = sys.argv[1:] or ["--help"]
    give_head_start(next((arg for arg in args if arg in COMMANDS), ""), args)
    with loading_for_good():  # typer imports pydantic for its first option.
        params = output_options()
    commands = _Commands(
        commands=[TyperCommand(name, help=summary) for name, (_, summary) in COMMANDS.items()],
        params=params,
        help="A network test lab: experiments, load, emulators and impairment relays.",
        epilog="Exit codes: 0 passed, 1 failed, 2 wrong input, 3 could not run.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        rich_markup_mode=None,  # Importing rich would double the time that --help takes.
    )
    execute(commands, "signallab", ["version", *args[1:]] if args[0] == "--version" else args)
