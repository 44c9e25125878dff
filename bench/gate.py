"""Measure a baseline and a candidate in turns. Exits 1 if the candidate is a regression.

The two are checkouts of this project, or URLs of a service of your own.
"""

import argparse
import sys
from pathlib import Path

from bench.gate_sides import Unmeasurable, checkouts
from bench.machine import commit, engine
from bench.peers import Missing
from bench.records import DEFAULT_FOLDER, save
from signallab.comparison.gate_sentences import details, headline, progress_line
from signallab.errors import LabError
from signallab.gate.options import GateOptions
from signallab.gate.rounds import Rounds
from signallab.gate.sides import Gate, url_sides
from signallab.preparing.sources import checked
from signallab.problems import Exit, exit_code
from signallab.results.gates import GateResult
from signallab.text import printable
from signallab.wording import wording

#: At full speed latency only restates the rate, and each further metric blunts the verdict.
_CHECKOUT_METRICS = ["rps", "error_rate"]
_URL_OPTIONS = ("rate", "concurrency", "method", "headers", "body")


def main(arguments: list[str]) -> int:
    given = _parse(arguments)
    names = (given.baseline, given.candidate)
    try:
        options = checked(
            GateOptions,
            tolerance=given.tolerance,
            max_seconds=given.max_seconds,
            max_rounds=given.rounds,
            seconds=given.seconds,
            metrics=[] if given.are_urls else _CHECKOUT_METRICS,
        )
        result = _of_urls(given, options) if given.are_urls else _of_checkouts(given, options)
        words = wording()
        warnings = map(words.problem, result.warnings)
        for line in (*details(result, words), "", *warnings, headline(result, words)):
            print(printable(line))
        commits = None if given.are_urls else [commit(Path(name)) for name in names]
        save(given.out, "gate", commits=commits, gate=result)
    except LabError as error:
        print(printable(str(error), one_line=False), file=sys.stderr)
        return exit_code(error.problem)
    except (Unmeasurable, Missing, OSError) as error:
        print(printable(str(error), one_line=False), file=sys.stderr)
        return Exit.BLOCKED
    return Exit.PASSED if result.passed else Exit.FAILED


def _of_urls(given: argparse.Namespace, options: GateOptions) -> GateResult:
    load = {key: getattr(given, key) for key in _URL_OPTIONS}
    gate = Gate(url_sides(given.baseline, given.candidate, **load), options)
    with engine() as client:
        for check in gate.checks():
            client.call(check)
        for command in gate.runs():
            gate.take(client.call(command))
    return gate.result()


def _of_checkouts(given: argparse.Namespace, options: GateOptions) -> GateResult:
    rounds = Rounds(options)
    folders = [Path(name).resolve() for name in (given.baseline, given.candidate)]
    with checkouts(folders, given.seconds) as measure:
        for side in rounds.turns():
            if side == rounds.count % 2:
                print(progress_line(rounds.result(), wording()), file=sys.stderr, flush=True)
            rounds.take(side, measure[side]())
    return rounds.result()


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench gate", description=__doc__)
    parser.add_argument("baseline", help="a checkout's folder, or a URL")
    parser.add_argument("candidate", help="likewise")
    # Many short runs: a shared machine's speed wanders more between runs than within one.
    parser.add_argument("--rounds", type=int, default=200, help="at most (default 200)")
    parser.add_argument("--max-seconds", type=float, default=1200, help="in all (default 1200)")
    parser.add_argument("--tolerance", type=float, default=5, help="in %% (default 5)")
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
