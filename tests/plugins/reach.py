"""The names that a test's code uses, with those of its fixtures and of the helpers they call."""

import inspect
from functools import cache
from itertools import chain
from types import CodeType

#: Code in these packages is followed. The product's is not.
_FOLLOWED = ("tests", "bench", "examples")


def names_used_by(item):
    definitions = chain.from_iterable(item._fixtureinfo.name2fixturedefs.values())
    # The plugins' own fixtures are part of every test, and say nothing about this one.
    fixtures = [
        each.func for each in definitions if not each.func.__module__.startswith(__package__)
    ]
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    functions = [item.function, *fixtures, *filter(_is_followed, parameters)]
    return frozenset().union(*map(_names_from, functions))


@cache
def _names_from(start):
    names, seen, waiting = set(), {start}, [start]
    while waiting:
        own, helpers = _read(waiting.pop())
        names |= own
        waiting += helpers - seen
        seen |= helpers
    return names


@cache
def _read(definition):
    """The names in a function or a class, and the helpers that they stand for."""
    if inspect.isclass(definition):
        return set(), set(filter(_is_followed, [*vars(definition).values(), *definition.__bases__]))
    if hasattr(definition, "hypothesis"):
        definition = definition.hypothesis.inner_test
    function = inspect.unwrap(definition)
    names = _names_in(function.__code__)
    values = [function.__globals__.get(name) for name in names]
    for module in list(filter(inspect.ismodule, values)):
        values += map(vars(module).get, names)
    return names, set(filter(_is_followed, values))


def _names_in(code):
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _is_followed(value):
    is_code = inspect.isfunction(value) or inspect.isclass(value)
    return is_code and (value.__module__ or "").partition(".")[0] in _FOLLOWED
