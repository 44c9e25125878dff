"""`signallab mcp`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from cli_front.options import AssistantEngineFlags, LibraryPath
from cli_front.output import Output
from mcp_front.main import serve
from mcp_front.tool import Settings
from signallab.errors import LabError
from signallab.settings import DEFAULT_SECRETS_DIR

ClientName = Literal["claude-code", "claude-desktop", "cursor", "vscode"]
TOKEN_PLACEHOLDER = "<the lab host's token>"


def mcp(
    out: Output,
    engine: AssistantEngineFlags,
    library: LibraryPath = None,
    emulators: Annotated[
        str | None, Option(metavar="PATH", help="Instead of the data folder's emulator library.")
    ] = None,
    print_config: Annotated[
        ClientName | None, Option(help="Print this client's set-up, and exit.")
    ] = None,
    http: Annotated[
        bool, Option("--http", help="With --print-config: reach the lab host's /mcp by its URL.")
    ] = False,
    fixture: Annotated[Literal["crasher"] | None, Option(hidden=True)] = None,
) -> None:
    """Serve the lab's tools to an assistant, over MCP on stdin and stdout."""
    settings = Settings(
        language=out.language,
        data_dir=engine.data_dir,
        library=library,
        emulators=emulators,
        secrets_dir=None if engine.server or engine.secrets == "system" else _secrets_dir(engine),
    )
    if http:
        _print_http_config(print_config, engine, out)
    elif print_config:
        _print_config(print_config, engine, settings, out)
    elif fixture:
        from mcp_front.tools.crasher import LAB_WITH_CRASHER

        serve(engine.client, settings, LAB_WITH_CRASHER)
    else:
        serve(engine.client, settings)


def _secrets_dir(engine: AssistantEngineFlags) -> str:
    return str(Path(engine.secrets_dir or DEFAULT_SECRETS_DIR).expanduser().absolute())


def _print_config(
    client: ClientName, engine: AssistantEngineFlags, settings: Settings, out: Output
) -> None:
    command, *args = _this_program()
    args += ["mcp", *_flags(engine, settings)]
    needs_token = engine.server and not engine.token_file
    env = {"SIGNALLAB_TOKEN": TOKEN_PLACEHOLDER} if needs_token else {}
    entry = {"command": command, "args": args, "env": env}
    if client == "claude-code":
        variables = [word for name, value in env.items() for word in ("-e", f"{name}={value}")]
        line = shlex.join(["claude", "mcp", "add", "signallab", *variables, "--", command, *args])
        out.result({"command": line}, line)
    elif client == "vscode":
        out.data({"servers": {"signallab": {"type": "stdio", **entry}}}, indent=2)
    else:
        out.data({"mcpServers": {"signallab": entry}}, indent=2)


def _print_http_config(
    client: ClientName | None, engine: AssistantEngineFlags, out: Output
) -> None:
    """Claude Desktop is left out, because its file takes only commands."""
    from signallab.client.remote import RemoteClient

    if client in (None, "claude-desktop") or not engine.server:
        raise LabError("cli.http_config")
    url = f"{RemoteClient(engine.server, None).url}/mcp"
    bearer = f"Bearer {TOKEN_PLACEHOLDER}"
    entry = {"url": url, "headers": {"Authorization": bearer}}
    if client == "claude-code":
        words = ["claude", "mcp", "add", "--transport", "http", "signallab", url]
        line = shlex.join([*words, "--header", f"Authorization: {bearer}"])
        out.result({"command": line}, line)
    elif client == "vscode":
        out.data({"servers": {"signallab": {"type": "http", **entry}}}, indent=2)
    else:
        out.data({"mcpServers": {"signallab": entry}}, indent=2)


def _this_program() -> list[str]:
    started_as = Path(sys.argv[0]).absolute()
    if started_as.suffix == ".py":
        return [sys.executable, "-P", "-m", "cli_front"]
    return [str(started_as)]


def _flags(engine: AssistantEngineFlags, settings: Settings) -> list[str]:
    """The options given here. Paths become absolute: a client starts us in any folder."""
    paths = {
        "--token-file": engine.token_file,
        "--data-dir": engine.data_dir,
        "--secrets-dir": engine.secrets_dir,
        "--library": settings.library,
        "--emulators": settings.emulators,
    }
    pairs = [
        ("--server", engine.server),
        *((flag, path and str(Path(path).expanduser().absolute())) for flag, path in paths.items()),
        ("--secrets", engine.secrets),
        ("--ray", engine.ray),
        ("--lang", None if settings.language == "en" else settings.language),
        *(("--allow-target", target) for target in engine.allow_target or ()),
    ]
    words = [word for flag, value in pairs if value for word in (flag, value)]
    return words + ["--allow-code"] * engine.allow_code
