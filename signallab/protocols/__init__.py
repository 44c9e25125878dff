"""A folder for each protocol, with all that the processes share about it. No I/O."""

from importlib import import_module
from pathlib import Path
from types import ModuleType


def modules_named(name: str) -> list[ModuleType]:
    """Import this module, such as `nodes`, of every protocol that has it."""
    found = sorted(Path(__file__).parent.glob(f"*/{name}.py"))
    return [import_module(f"{__name__}.{each.parent.name}.{name}") for each in found]
