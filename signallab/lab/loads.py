"""`Lab`'s loads and capacity searches."""

from collections.abc import Mapping

from signallab.lab.core import LabCore, OnStep, Thresholds, listed
from signallab.results.runs import RunResult


class LoadMethods(LabCore):
    """Puts one URL under load."""

    def load(
        self,
        url: str,
        *,
        seconds: float,
        rate: float | None = None,
        max: bool = False,
        method: str | None = None,
        headers: Mapping[str, str] | None = None,
        body: str | None = None,
        concurrency: int | None = None,
        processes: int | None = None,
        thresholds: Thresholds = (),
        vary: bool = False,
        name: str | None = None,
        cluster: bool = False,
        on_step: OnStep | None = None,
    ) -> RunResult:
        """Send `rate` requests a second, or with `max` all it can. See `loads["load"]`."""
        from signallab.load.quick import load_document

        document = load_document(
            url,
            seconds=seconds,
            rate=rate,
            max=max,
            method=method,
            headers=list((headers or {}).items()),
            body=body,
            concurrency=concurrency,
            processes=processes,
            thresholds=listed(thresholds),
            vary=vary,
            name=name,
            cluster=cluster,
        )
        return self.run(document, on_step=on_step)

    def find_capacity(
        self,
        url: str,
        *,
        thresholds: Thresholds,
        max_rate: float,
        trial_seconds: float | None = None,
        method: str | None = None,
        headers: Mapping[str, str] | None = None,
        body: str | None = None,
        concurrency: int | None = None,
        processes: int | None = None,
        vary: bool = False,
        name: str | None = None,
        cluster: bool = False,
        on_step: OnStep | None = None,
    ) -> RunResult:
        """Search for the highest rate at which thresholds hold. See `loads["load"].capacity`."""
        from signallab.load.quick import capacity_document

        document = capacity_document(
            url,
            thresholds=listed(thresholds),
            max_rate=max_rate,
            trial_seconds=trial_seconds,
            method=method,
            headers=list((headers or {}).items()),
            body=body,
            concurrency=concurrency,
            processes=processes,
            vary=vary,
            name=name,
            cluster=cluster,
        )
        return self.run(document, on_step=on_step)
