"""What Python source says without being run: its imports, its names and the secrets it reads."""

import ast
import symtable
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import decode_source
from typing import NamedTuple

from signallab.errors import LabError


class Outline(NamedTuple):
    """The facts of one module."""

    #: Whatever may be a module that it imports, with leading dots if the import is relative.
    imports: list[str]
    #: The modules that it imports before it does anything else, such as change the environment.
    first_imports: list[str]
    #: The names that it binds at its top level, or None if `import *` may bring any.
    names: frozenset[str] | None
    #: The names in its calls such as `user.secret("NAME")`.
    secrets: list[str]

    def may_define(self, name: str) -> bool:
        return self.names is None or name in self.names


@lru_cache(maxsize=32)
def outline_of(source: bytes, name: str) -> Outline:
    """Raises LabError, with the file's `name` and the line, unless Python can compile it."""
    try:
        tree = ast.parse(source, name)
        compile(tree, name, "exec", dont_inherit=True)
        symbols = symtable.symtable(decode_source(source), name, "exec").get_symbols()
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        place = f"{name}:{getattr(error, 'lineno', None) or 1}"
        detail = error.msg if isinstance(error, SyntaxError) else repr(error)
        raise LabError("script.syntax", place=place, detail=detail) from None
    nodes = list(ast.walk(tree))
    imports = [module for node in nodes for module in _imported_by(node)]
    names = frozenset(
        each.get_name() for each in symbols if each.is_assigned() or each.is_imported()
    )
    has_star = any(module.endswith("*") for module in imports)
    secrets = list(filter(None, map(_secret_in, nodes)))
    return Outline(imports, list(_first_imports(tree)), None if has_star else names, secrets)


def _imported_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        package = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (package + alias.name for alias in node.names)


def _first_imports(tree: ast.Module) -> Iterator[str]:
    for statement in tree.body:
        match statement:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=str(module), level=0):
                yield module
            case ast.Expr(value=ast.Constant()):
                pass  # A docstring.
            case _:
                return


def _secret_in(node: ast.AST) -> str | None:
    match node:
        case ast.Call(func=ast.Attribute(attr="secret"), args=[ast.Constant(value=str(name))]):
            return name
    return None
