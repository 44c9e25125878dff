"""A script or a hook as a document carries it: its source, and the modules that it imports."""

import re
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from importlib.util import resolve_name
from pathlib import Path
from typing import Annotated, Any

from signallab.documents.attachments import File
from signallab.documents.fields import Part, about
from signallab.documents.files import read_bytes
from signallab.errors import LabError
from signallab.scripts.sources import outline_of

MAX_MODULES = 256
MAX_MODULES_BYTES = 16 * 2**20

_BEGINS_WITH_A_SERVER = re.compile(r"[^/]*:|(localhost|[\w-]+(\.[\w-]+)+)/").match

#: Whether a worker is running a script's top level, which must not start loads of its own.
is_importing: ContextVar[bool] = ContextVar("is importing a script", default=False)


class Module(Part):
    """A module that travels with a script. `file` is where the client read it."""

    name: str
    file: str
    base64: bytes


class Code(File, kw_only=True, omit_defaults=True):
    """FILE.py:FUNCTION or {name, text}."""

    #: The source itself, in place of a file. `accept` moves it to the content.
    text: str = ""
    #: Where the client read it, and its module's full name.
    file: str = ""
    module: str = ""
    modules: Annotated[list[Module], about(max_length=MAX_MODULES)] = []

    @property
    def path(self) -> str:
        """Its file, as the document names it."""
        return split_function(self.name)[0]

    @property
    def function(self) -> str:
        return split_function(self.name)[1]

    def all_modules(self) -> list[Module]:
        """Its own first, and then those that came with it."""
        own = Module(self.module or Path(self.path).stem, self.file or self.path, self.content)
        return [own, *self.modules]

    def shown_name(self, module: Module) -> str:
        """How messages and steps name a module's file: from the script's folder, if it is there."""
        file, folder = Path(module.file), Path(self.file or self.path).parent
        return str(file.relative_to(folder)) if file.is_relative_to(folder) else module.file

    @classmethod
    def accept(cls, value: Any) -> Any:
        if isinstance(value, dict) and isinstance(value.get("text"), str):
            source = value["text"].encode(errors="replace")
            return {"name": value.get("name") or "script.py", "base64": source}
        return super().accept(value)

    @classmethod
    def read(cls, path: Path) -> dict[str, Any]:
        named = split_function(str(path))[0]
        source = read_bytes(named)
        file = Path(named).expanduser().resolve()
        root = next((each for each in file.parents if not _is_package(each)), file.parent)
        parts = file.relative_to(root).with_suffix("").parts
        name = ".".join(parts[:-1] if parts[-1] == "__init__" and parts[:-1] else parts)
        modules = _modules_of(Module(name, str(file), source), root)
        carried = [{"name": m.name, "file": m.file, "base64": m.base64} for m in modules]
        return {"base64": source, "file": str(file), "module": name, "modules": carried}


def split_function(name: str) -> tuple[str, str]:
    """`hooks.py:sign` as its file and its function, which may be missing."""
    path, colon, function = name.strip().rpartition(":")
    return (path, function) if colon and function.isidentifier() else (name.strip(), "")


def names_a_script(name: str) -> bool:
    """Whether this names a Python file, or a function in one. A URL may end in `.py` too."""
    path = split_function(name)[0]
    return path.endswith(".py") and not _BEGINS_WITH_A_SERVER(path)


def _modules_of(script: Module, root: Path) -> list[Module]:
    """What it imports from beside it or from its own package, and what those import in turn."""
    folders = dict.fromkeys((Path(script.file).parent, root))
    found, size, seen = [script], 0, {script.name}
    for module in found:
        for name in _names_imported(module):
            if name not in seen and _travels(name, script, root):
                seen.add(name)
                file = next((each for at in folders for each in _files_of(name, at)), None)
                if file and str(file) != script.file:
                    found.append(Module(name, str(file), read_bytes(file)))
                    size += len(found[-1].base64)
        if len(found) > MAX_MODULES or size > MAX_MODULES_BYTES:
            limits = {"max": MAX_MODULES, "max_mib": MAX_MODULES_BYTES >> 20}
            raise LabError("script.too_many_modules", path=script.file, **limits)
    return found[1:]


def _names_imported(module: Module) -> Iterator[str]:
    """The modules that it imports, and every package that contains one of them or itself."""
    is_package = Path(module.file).name == "__init__.py"
    package = module.name if is_package else module.name.rpartition(".")[0]
    names = [package]
    with suppress(LabError):  # Validation reports a syntax error.
        names += outline_of(module.base64, Path(module.file).name).imports
    for name in filter(None, names):
        with suppress(ImportError):
            parts = resolve_name(name, package).split(".")
            yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def _travels(name: str, script: Module, root: Path) -> bool:
    """Whether a module is sent with the script. Installed packages and signallab are not."""
    top = name.partition(".")[0]
    if root == Path(sysconfig.get_path("purelib")).resolve():
        return top == script.name.partition(".")[0]
    return top != "signallab"


def _files_of(name: str, folder: Path) -> Iterator[Path]:
    """What Python would import under this name."""
    path = folder.joinpath(*name.split("."))
    yield from filter(Path.is_file, (path / "__init__.py", path.with_name(f"{path.name}.py")))


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()
