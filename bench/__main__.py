"""Run benchmark suites. Exits 1 if a figure misses its target or a suite breaks.

For the regression gate, see `python -m bench gate --help`.
"""

import argparse
import pkgutil
import sys
import traceback
from importlib import import_module
from pathlib import Path

from bench import gate, suites
from bench.harness import DEFAULT_SEED, Bench
from bench.records import DEFAULT_FOLDER, save


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["gate"]:
        return gate.main(arguments[1:])
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="short rounds, for a first look")
    parser.add_argument("--out", type=Path, default=DEFAULT_FOLDER, help="the results' folder")
    parser.add_argument(
        "--only",
        default="",
        metavar="TEXT",
        help="only the rows whose name holds TEXT, in any case",
    )
    parser.add_argument("--seed", type=int, default=DEFAULT_SEED, help="what `cliffs` draws from")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.suites if name not in known]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(known)}")

    chosen = {name: import_module(f"{suites.__name__}.{name}") for name in options.suites or known}
    if not options.suites:
        chosen = {
            name: suite
            for name, suite in chosen.items()
            if not getattr(suite, "ONLY_WHEN_NAMED", False)
        }
    if options.only:
        whole = [name for name, suite in chosen.items() if not getattr(suite, "HAS_ROWS", False)]
        if whole and options.suites:
            parser.error(f"the suite {whole[0]!r} only runs as a whole; leave out --only")
        chosen = {name: suite for name, suite in chosen.items() if name not in whole}

    results: dict[str, object] = {}
    failures: list[str] = []
    found_a_row = False
    for name, suite in chosen.items():
        print(name, flush=True)
        bench = Bench(quick=options.quick, only=options.only, seed=options.seed, out=options.out)
        try:
            with bench.optional(name):
                suite.run(bench)
        except Exception as error:  # The other suites' figures are still wanted.
            traceback.print_exc()
            bench.note(f"Broke: {error!r}")
            failures.append(f"{name} broke")
        failures += [f"{each.name} missed its target" for each in bench.figures if not each.met]
        results[name] = {"figures": bench.figures, "notes": bench.notes}
        found_a_row |= bool(bench.figures or bench.notes)
    if options.only and not found_a_row:
        failures.append(f"no row's name holds {options.only!r}")
    save(options.out, "bench", quick=options.quick, suites=results)
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
