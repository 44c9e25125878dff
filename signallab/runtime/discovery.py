"""Finds the modules of a package, so that adding a protocol edits no list."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def modules_of(package: str) -> list[ModuleType]:
    """Import every module of the package with this name, in the order of their names."""
    listed = pkgutil.iter_modules(import_module(package).__path__)
    return [import_module(f"{package}.{each.name}") for each in listed]


def modules_named(package: str, name: str) -> list[ModuleType]:
    """Import the module with this name from each folder of the package that has one."""
    listed = pkgutil.iter_modules(import_module(package).__path__)
    names = [f"{package}.{each.name}.{name}" for each in listed if each.ispkg]
    return [import_module(each) for each in names if find_spec(each)]
