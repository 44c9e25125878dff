"""Makes a process's first, large imports cheaper."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_for_good() -> Iterator[None]:
    """What imports make lives as long as the process, so garbage collection can skip it.

    That saves up to a third of their time, shortens the exit, and keeps a fork's pages shared.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
