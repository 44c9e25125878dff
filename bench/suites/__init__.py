"""Each module here is a suite: it has `def run(bench: Bench) -> None`.

A suite that sets `ONLY_WHEN_NAMED = True` is left out of a run of everything.
"""
