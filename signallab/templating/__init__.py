"""The template language. Text is compiled once into a tree; rendering is a hot path."""

from signallab.templating.json_bodies import json_template
from signallab.templating.names import NAME, RESERVED, Use, unknown_name
from signallab.templating.parser import compile_template, parse_path, typed_keys
from signallab.templating.scope import Expression, Scope, derive_seed
from signallab.templating.template import Hole, Template
from signallab.templating.values import MAX_RENDERED, Parts, as_bytes, as_str, follow, structured

__all__ = [
    "MAX_RENDERED",
    "NAME",
    "RESERVED",
    "Expression",
    "Hole",
    "Parts",
    "Scope",
    "Template",
    "Use",
    "as_bytes",
    "as_str",
    "compile_template",
    "derive_seed",
    "follow",
    "json_template",
    "parse_path",
    "structured",
    "typed_keys",
    "unknown_name",
]
