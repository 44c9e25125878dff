"""Finds the modules of a package, so that adding a protocol edits no list."""

import pkgutil
from importlib import import_module
from types import ModuleType


def modules_of(package: str) -> list[ModuleType]:
    """Import every module of the package with this name, in the order of their names."""
    listed = pkgutil.iter_modules(import_module(package).__path__)
    return [import_module(f"{package}.{each.name}") for each in listed]
