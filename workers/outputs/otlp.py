"""Pushing metrics over OTLP/HTTP, as protobuf, which every receiver takes."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE

from signallab.commands.outputs import LATENCY_BOUNDS_S, Labels, MetricsPush
from signallab.errors import LabError
from signallab.protocols.http.request import Request
from signallab.settings import EngineOptions
from signallab.text import cut
from signallab.version import __version__
from workers.network.routes import resolve_all, transport_errors
from workers.protocols.http.outbound import exchange
from workers.protocols.http.plan import prepare
from workers.protocols.http.requests import Header

TIMEOUT_S = 3
_PATH = "/v1/metrics"


class OtlpReceiver:
    """The server at a URL, which gains OTLP's path if it lacks it. A login in it is used."""

    def __init__(self, url: str, options: EngineOptions) -> None:
        parts = urlsplit(url.strip())
        path = parts.path.rstrip("/").removesuffix(_PATH) + _PATH
        headers = [("Content-Type", "application/x-protobuf"), ("Accept-Encoding", "identity")]
        self._request = prepare(
            Request(method="POST", url=parts._replace(path=path).geturl(), headers=headers)
        )
        self._options = options
        self._latest_ns = 0

    async def check_fence(self) -> None:
        """Refuse a receiver outside the fence. A name that does not resolve yet may do so later."""
        try:
            async with asyncio.timeout(TIMEOUT_S):
                await resolve_all(self._request.origin.address, self._options)
        except TimeoutError:
            pass
        except LabError as error:
            if error.code == "target.not_allowed":
                raise

    async def push(self, metrics: MetricsPush) -> None:
        """Raises unless the receiver took every point. A redirect is not followed."""
        # Prometheus refuses a second value for the same millisecond.
        self._latest_ns = max(time.time_ns(), self._latest_ns + 1_000_000)
        body = _encoded(metrics, self._latest_ns)
        kept = [each for each in self._request.headers if each.name.lower() != b"content-length"]
        request = self._request.copy([*kept, Header(b"Content-Length", b"%d" % len(body))])
        request.body = body
        with transport_errors(request.origin.address):
            async with asyncio.timeout(TIMEOUT_S):
                answer, said = await exchange(request, None, self._options)
        refusal = _rejected(said) if 200 <= answer.status < 300 else f"HTTP {answer.status}"
        if refusal:
            raise LabError("transport.failed", target=str(request.origin.address), detail=refusal)


def _rejected(answer: bytes) -> str | None:
    """What a receiver says of the points that it did not take, although it answered 200."""
    with suppress(DecodeError):
        partly = ExportMetricsServiceResponse.FromString(answer).partial_success
        if partly.rejected_data_points:
            return cut(f"{partly.rejected_data_points} rejected: {partly.error_message}")
    return None


def _encoded(metrics: MetricsPush, now_ns: int) -> bytes:
    # Prometheus makes `job` and `instance` of these, and labels only of a point's own attributes.
    resource = {"service.name": "signallab", "service.instance.id": metrics.labels["run"]}
    scope = {"name": "signallab", "version": __version__}
    everything: Any = {
        "resource": {"attributes": _attributes(resource)},
        "scope_metrics": [{"scope": scope, "metrics": list(_metrics(metrics, now_ns))}],
    }
    return bytes(ExportMetricsServiceRequest(resource_metrics=[everything]).SerializeToString())


def _metrics(metrics: MetricsPush, now_ns: int) -> Iterator[dict[str, Any]]:
    def point(labels: Labels, **values: Any) -> dict[str, Any]:
        times = {"start_time_unix_nano": metrics.started_ms * 1_000_000, "time_unix_nano": now_ns}
        return {"attributes": _attributes(metrics.labels | dict(labels)), **times, **values}

    cumulative = {"aggregation_temporality": AGGREGATION_TEMPORALITY_CUMULATIVE}
    # Names have their suffixes already, because some receivers add them and others do not.
    for name, counts in metrics.counters.items():
        points = [point(labels, as_int=count) for labels, count in counts]
        yield {
            "name": f"{name}_total",
            "sum": {"data_points": points, "is_monotonic": True, **cumulative},
        }
    for name, values in metrics.gauges.items():
        points = [point(labels, as_double=value) for labels, value in values]
        yield {"name": name, "gauge": {"data_points": points}}
    for name, histograms in metrics.histograms.items():
        points = [
            point(
                labels,
                count=sum(each.counts),
                sum=each.sum_s,
                bucket_counts=each.counts,
                explicit_bounds=LATENCY_BOUNDS_S,
            )
            for labels, each in histograms
        ]
        if points:  # Prometheus takes a metric without points for a mistake.
            yield {"name": name, "unit": "s", "histogram": {"data_points": points, **cumulative}}


def _attributes(labels: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"key": key, "value": {"string_value": value}} for key, value in labels.items()]
