from contextlib import ExitStack

import pytest

from tests.workers.relays.relaying import Wire


@pytest.fixture
def wire(engine):
    with ExitStack() as stack:
        yield lambda **profile: Wire(engine, stack, **profile)
