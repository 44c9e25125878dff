"""`signallab state`."""

from typing import Annotated, Any

from typer import Argument, Option

from cli_front.options import EngineFlags, split_pair
from cli_front.output import Output
from signallab.commands.emulators import EmulatorReadState, EmulatorResetState
from signallab.commands.jobs import JobsList
from signallab.documents.files import parse_value
from signallab.preparing.emulating import running_emulator
from signallab.preparing.sources import checked


async def state(
    emulator: Annotated[str, Argument(metavar="ID|NAME", help="As `jobs` lists it.")],
    *,
    reset: Annotated[
        bool, Option("--reset", help="First go back to the document's state and items.")
    ] = False,
    values: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Reset, then write this JSON or text."),
    ] = None,
    limit: Annotated[
        int, Option(metavar="N", min=0, max=10_000, help="The newest items of each resource.")
    ] = 100,
    engine: EngineFlags,
    out: Output,
) -> None:
    """Print the state and resources of a lab host's emulator, as JSON."""
    pairs = [split_pair(each, "=", "--set") for each in values or ()]
    engine.require_server()
    async with engine.client() as client:
        job = running_emulator(await client.call(JobsList()), emulator)
        if reset or pairs:
            written = {key: _value(text) for key, text in pairs}
            await client.call(checked(EmulatorResetState, jobId=job.id, values=written))
        found = await client.call(EmulatorReadState(job.id, limit))
    out.data(found, indent=None if out.json else 2)


def _value(text: str) -> Any:
    try:
        return parse_value(text)
    except ValueError:
        return text
