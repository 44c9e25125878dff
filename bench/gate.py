"""Measure a baseline and a candidate in turns. Exits 1 if the candidate is a regression.

The two are checkouts of this project, or URLs of a service of your own.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.gate_sides import Sides, Unmeasurable, checkouts, urls
from bench.machine import commit
from bench.peers import Missing
from bench.records import DEFAULT_FOLDER, save
from signallab.comparison.judging import METRICS, compare
from signallab.comparison.results import Comparison
from signallab.comparison.sentences import details, headline, number
from signallab.comparison.sides import Measured
from signallab.errors import Exit, LabError, exit_code
from signallab.text import printable
from signallab.wording import wording

#: At full speed latency only restates the rate, and each further metric blunts the verdict.
_CHECKOUT_METRICS = ("rps", "error_rate")
_URL_OPTIONS = ("rate", "concurrency", "method", "headers", "body")


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    names = (options.baseline, options.candidate)
    try:
        if options.are_urls:
            load = {key: getattr(options, key) for key in _URL_OPTIONS}
            sides = urls(names, seconds=options.seconds, **load)
        else:
            sides = checkouts([Path(name).resolve() for name in names], options.seconds)
        with sides as measure:
            a, b = _measure(measure, options.rounds)
        comparison = compare(a, b, METRICS if options.are_urls else _CHECKOUT_METRICS)
        _show(comparison, are_urls=options.are_urls)
        save(
            options.out,
            "gate",
            commits=None if options.are_urls else [commit(Path(name)) for name in names],
            comparison=comparison,
            runs_a=[run.summary for run in a],
            runs_b=[run.summary for run in b],
        )
    except LabError as error:
        print(printable(str(error), one_line=False), file=sys.stderr)
        return exit_code(error.problem)
    except (Unmeasurable, Missing, OSError) as error:
        print(printable(str(error), one_line=False), file=sys.stderr)
        return Exit.BLOCKED
    return Exit.FAILED if comparison.verdict == "regression" else Exit.PASSED


def turns(rounds: int) -> Iterator[int]:
    """0 1, 1 0, 0 1 …: neither side is always the later one, so a steady drift cancels."""
    for each in range(rounds):
        yield from (1, 0) if each % 2 else (0, 1)


def _measure(measure: Sides, rounds: int) -> tuple[list[Measured], list[Measured]]:
    runs: tuple[list[Measured], list[Measured]] = ([], [])
    for side in turns(rounds):
        who = ("baseline", "candidate")[side]
        run = measure[side]()
        # A candidate that answers nothing is a regression. Against such a baseline, all passes.
        if side == 0 and not all(load.ok for load in run.loads.values()):
            statuses = [load.statuses for load in run.loads.values()]
            raise Unmeasurable(f"No request to the baseline succeeded: {statuses}")
        runs[side].append(Measured.of(f"{who}-{len(runs[side]) + 1}", run))
        rates = ", ".join(f"{node} {number(load.rps)}/s" for node, load in run.loads.items())
        print(f"{who:<9} {len(runs[side])} of {rounds}: {rates}", file=sys.stderr, flush=True)
    return runs


def _show(comparison: Comparison, *, are_urls: bool) -> None:
    if are_urls:  # They are meant to differ.
        comparison.warnings = [w for w in comparison.warnings if w.params.get("key") != "target"]
    words = wording()
    warnings = map(words.problem, comparison.warnings)
    for line in (*details(comparison, words), "", *warnings, headline(comparison, words)):
        print(printable(line))


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench gate", description=__doc__)
    parser.add_argument("baseline", help="a checkout's folder, or a URL")
    parser.add_argument("candidate", help="likewise")
    # Many short runs: a shared machine's speed wanders more between runs than within one.
    parser.add_argument("--rounds", type=int, default=20, help="runs a side (default 20)")
    parser.add_argument("--seconds", type=float, default=1, help="of each load (default 1)")
    parser.add_argument("--out", type=Path, default=DEFAULT_FOLDER, help="the result's folder")
    for_urls = parser.add_argument_group("for URLs")
    for_urls.add_argument("--rate", type=float, help="per second (default: as fast as it answers)")
    for_urls.add_argument("-c", "--concurrency", type=int)
    for_urls.add_argument("-X", "--method")
    for_urls.add_argument("-H", "--header", dest="headers", action="append", type=_header)
    for_urls.add_argument("--body")
    options = parser.parse_args(arguments)
    options.are_urls = "://" in options.baseline
    if options.are_urls != ("://" in options.candidate):
        parser.error("give two checkouts or two URLs, not one of each")
    if not (3 <= options.rounds <= 200 and 0.1 <= options.seconds <= 3600):
        parser.error("--rounds goes from 3 to 200, and --seconds from 0.1 to 3600")
    if not options.are_urls:
        for name in (options.baseline, options.candidate):
            if not Path(name, "cli_front", "__main__.py").is_file():
                parser.error(f"{name} is neither a checkout of signallab nor a URL")
        if any(getattr(options, key) is not None for key in _URL_OPTIONS):
            parser.error("--rate, -c, -X, -H and --body are for URLs")
    return options


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise argparse.ArgumentTypeError("write it as 'NAME: VALUE'")
    return name.strip(), value.strip()
