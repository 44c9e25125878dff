"""Imports the code that came with a document from memory, and finds its lines in a stack."""

import importlib
import inspect
import linecache
import sys
from collections.abc import Callable
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, spec_from_loader
from types import CodeType, FrameType
from typing import Any

from signallab.errors import LabError
from signallab.scripts.files import Code, Module, is_importing

#: The name by which results call each file of a user's code, by the path that its frames have.
FILES: dict[str, str] = {}


class _Carried(MetaPathFinder, SourceLoader):
    """Loads a document's modules. Each keeps its client-side path, so `__file__` still works."""

    def __init__(self) -> None:
        self.modules: dict[str, Module] = {}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name in self.modules:
            return spec_from_loader(name, self)
        return None

    def get_filename(self, name: str) -> str:
        return self.modules[name].file

    def get_data(self, path: str) -> bytes:
        return next(each.base64 for each in self.modules.values() if each.file == path)

    def source_to_code(self, data: Any, path: Any, *_: Any) -> CodeType:  # type: ignore[override]
        # PYTHONOPTIMIZE must not take a script's asserts away.
        code: CodeType = compile(data, path, "exec", dont_inherit=True, optimize=0)
        return code


class _Folders(MetaPathFinder):
    """Stands in for a folder without `__init__.py`, if no installed package has its name."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if any(each.startswith(f"{name}.") for each in _carried.modules):
            return ModuleSpec(name, None, is_package=True)
        return None


_carried = _Carried()


def function_of(code: Code, name: str) -> Callable[..., Any] | None:
    """Import the code, unless that has been done, and give its function of this name, if any."""
    if _carried not in sys.meta_path:
        sys.meta_path[:] = [_carried, *sys.meta_path, _Folders()]
    own, *others = code.all_modules()
    if "." not in own.name and (_is_taken(own.name) or own.name in sys.stdlib_module_names):
        own = Module(f"{own.name}_script", own.file, own.base64)
    elif not code.module:
        own = Module(own.name.replace(".", "_"), own.file, own.base64)
    modules = [own, *others]
    for module in modules:
        if _is_taken(module.name):
            raise LabError("script.name_taken", path=code.shown_name(module), name=module.name)
    # Another script of this run may have loaded different modules under the same names.
    if any(_carried.modules.get(each.name, each) != each for each in modules):
        for each in modules:
            sys.modules.pop(each.name, None)
    for module in modules:
        _carried.modules[module.name] = module
        FILES[module.file] = code.shown_name(module)
        lines = decode_source(module.base64).splitlines(keepends=True)
        linecache.cache[module.file] = len(module.base64), None, lines, module.file
    before = is_importing.set(True)
    try:
        function = getattr(importlib.import_module(own.name), name, None)
    finally:
        is_importing.reset(before)
    # Calling a generator would run none of it, and the step would pass.
    is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    return function if callable(function) and not is_generator else None


def line_of(frame: FrameType | None) -> str:
    """The innermost line of a user's code that has led to this frame, such as `shop.py:12`."""
    while frame is not None:
        name = FILES.get(frame.f_code.co_filename)
        if name is not None:
            return f"{name}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


def _is_taken(name: str) -> bool:
    """Whether this process has imported something else under the name."""
    module = sys.modules.get(name)
    return module is not None and getattr(module, "__loader__", None) is not _carried
