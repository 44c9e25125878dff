"""Each module here is a suite: it has `def run(bench: Bench) -> None`.

A suite that sets `ONLY_WHEN_NAMED = True` is left out of a run of everything. One that sets
`HAS_ROWS = True` asks `bench.wants` before it measures a row, so `--only` works with it.
"""
