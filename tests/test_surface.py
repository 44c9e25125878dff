"""What a release offered to programs is still there: flags, tool arguments, routes and result keys.

At a release, `python -m tests.test_surface` stores what is offered then.
"""

from importlib import import_module
from pathlib import Path

import signallab
from cli_front.declaring import declare
from cli_front.main import COMMANDS
from http_front.openapi import description
from mcp_front.messenger.tools import MESSENGER
from mcp_front.schemas import listing
from mcp_front.tools import LAB

STORED = Path(__file__).with_name("stored") / "surface.txt"
REQUIRED = " (required)"


def flags(path, command):
    yield path
    for parameter in command.params:
        if parameter.param_type_name == "option":
            yield from (f"{path} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
            if parameter.required:
                yield f"{path} {parameter.opts[0]}{REQUIRED}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from flags(f"{path} {name}", inner)


def keys(path, schema, named, *, is_input, depth=2):
    """The keys of a schema, and of the objects in it down to `depth`."""
    if "$ref" in schema:
        schema = named[schema["$ref"].rpartition("/")[2]]
    for inner in (*schema.get("anyOf", ()), schema.get("items")):
        if isinstance(inner, dict):
            yield from keys(path, inner, named, is_input=False, depth=depth)
    for key, inner in schema.get("properties", {}).items():
        yield f"{path} {key}"
        if is_input and key in schema.get("required", ()):
            yield f"{path} {key}{REQUIRED}"
        if depth:
            yield from keys(f"{path} {key}", inner, named, is_input=False, depth=depth - 1)


def routes():
    api = description()
    named = api["components"]["schemas"]
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            yield f"{method} {path}"
            bodies = {"takes": route.get("requestBody"), "gives": route["responses"].get("200")}
            for way, body in bodies.items():
                schema = (body or {}).get("content", {}).get("application/json", {}).get("schema")
                yield from keys(f"{path} {way}", schema or {}, named, is_input=way == "takes")


def surface():
    yield from (f"python {name}" for name in signallab.__all__)
    for name in ("Lab", "RunningEmulator", "RunningRelay"):
        members = dir(getattr(signallab, name))
        yield from (f"python {name}.{each}" for each in members if not each.startswith("_"))
    for name, (place, _) in COMMANDS.items():
        module, function = place.split(".")
        body = getattr(import_module(f"cli_front.commands.{module}"), function)
        yield from flags(f"command {name}", declare(name, body))
    for tool in map(listing, (*LAB.tools, *MESSENGER.tools)):
        yield f"tool {tool['name']}"
        yield from keys(f"tool {tool['name']}", tool["inputSchema"], {}, is_input=True, depth=0)
    yield from routes()


def test_nothing_of_the_release_is_gone_or_newly_required():
    released, offered = set(STORED.read_text().splitlines()), set(surface())
    assert not {line for line in released - offered if not line.endswith(REQUIRED)}
    newly_required = (line for line in offered - released if line.endswith(REQUIRED))
    assert not [line for line in newly_required if line.rsplit(" ", 2)[0] in released]


if __name__ == "__main__":
    STORED.write_text("".join(f"{line}\n" for line in sorted(set(surface()))))
