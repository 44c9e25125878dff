"""`signallab send` and `signallab fire`. Each module here lists one protocol's `COMMANDS`."""

from typing import Annotated

from typer import Argument

from cli_front.commands.send.base import deliver
from cli_front.options import Engine, LibraryPath
from cli_front.output import Output
from signallab.library.libraries import signal_library
from signallab.problems import Exit
from signallab.runtime.discovery import modules_of

send = {
    name: command
    for module in modules_of(__name__)
    for name, command in getattr(module, "COMMANDS", {}).items()
}


async def fire(
    *,
    signal: Annotated[str, Argument(metavar="SIGNAL", help="Its id, or its name in any case.")],
    library: LibraryPath = None,
    engine: Engine,
    out: Output,
) -> Exit:
    """Send a signal from the library."""
    signals = signal_library(library, engine.data_dir)
    out.warn(signals.warnings)
    found = signals.find(signal)
    return await deliver(found.body.command(), engine, out, fired=found.id)
