"""Which tests share one of pytest-xdist's processes, and in what order all are handed out."""

from collections import defaultdict

import pytest

#: Fixtures that give a front which all tests of a folder share.
SHARED_FRONTS = {"lab", "embedded", "remote", "host"}


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if not item.get_closest_marker("xdist_group") and (group := _group_of(item)):
            item.add_marker(pytest.mark.xdist_group(group))
    yield
    if hasattr(config, "workerinput"):
        _interleave(items)


def _group_of(item):
    """Tests that share a server go to one process, so that it is started once and not in each."""
    fixtures = item._fixtureinfo.name2fixturedefs
    scopes = {each[-1].scope for each in fixtures.values()}
    if "module" in scopes:
        return f"{item.path.parent.name}-{item.path.stem}"
    if "package" in scopes or fixtures.keys() & SHARED_FRONTS:
        return item.path.parent.name
    return None


def _interleave(items):
    """Spreads the quick tests evenly among the others, and keeps the order of each kind.

    The quick ones only compute and the others often wait, so together they keep the cores busy.
    """
    kinds = defaultdict(list)
    for item in items:
        kinds[bool(item.get_closest_marker("process"))].append(item)
    progress = {item: at / len(kind) for kind in kinds.values() for at, item in enumerate(kind)}
    items.sort(key=progress.get)
