"""`Lab`'s loads and capacity searches."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Unpack

from signallab.commands.steering import LoadSteer, Steered
from signallab.documents.reading import read
from signallab.lab.core import Document, LabCore, OnStep
from signallab.lab.keywords import CapacityKeywords, LoadKeywords
from signallab.load.options import CapacitySearch, FixedLoad
from signallab.load.quick import experiment_for
from signallab.load.scripted import name_of_function
from signallab.results.runs import RunResult

#: A URL, or a script by its path or as one of its functions.
Target = str | Path | Callable[..., Any]


class LoadMethods(LabCore):
    """Loads a URL, or runs a script. The options are those of `signallab load` and `capacity`."""

    def load(
        self,
        url: Target = "",
        *,
        out: Document | None = None,
        on_step: OnStep | None = None,
        **options: Unpack[LoadKeywords],
    ) -> RunResult:
        """Send at a `rate`, with `max` or `users`, or in `stages`. See `loads["load"]`."""
        return self._run_on_url(FixedLoad, {"url": url, **options}, out, on_step)

    def find_capacity(
        self,
        url: Target = "",
        *,
        out: Document | None = None,
        on_step: OnStep | None = None,
        **options: Unpack[CapacityKeywords],
    ) -> RunResult:
        """Search up to `max_rate` for where `thresholds` hold. See `loads["load"].capacity`."""
        return self._run_on_url(CapacitySearch, {"url": url, **options}, out, on_step)

    def steer(
        self,
        job_id: int,
        *,
        rate: float | None = None,
        users: int | None = None,
        seconds: float | None = None,
        node: str | None = None,
    ) -> Steered:
        """Change a running load, as from its `on_step`. `seconds` is its whole length."""
        return self._ask(
            LoadSteer, jobId=job_id, rate=rate, users=users, seconds=seconds, node=node
        )

    def _run_on_url(
        self,
        kind: type[FixedLoad | CapacitySearch],
        options: dict[str, Any],
        out: Document | None,
        on_step: OnStep | None,
    ) -> RunResult:
        document, warnings = experiment_for(read(plain(options), kind)[0])
        result = self.run(document, out=out, on_step=on_step)
        result.warnings[:0] = warnings
        return result


def plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """A load's keywords as a document would hold them."""
    return {name: _plain(value) for name, value in options.items()}


def _plain(value: Any) -> Any:
    """Turn a Path, a function or any mapping into the plain str or dict that a document holds."""
    if callable(value):
        return name_of_function(value)
    if isinstance(value, Path):
        return str(value)
    return dict(value) if isinstance(value, Mapping) else value
