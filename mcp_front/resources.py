"""Stored reports as MCP resources."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote

import mcp_types as types
import msgspec
from mcp.shared.exceptions import MCPError

from signallab.client import Client
from signallab.commands.runs import RunReport, RunsList
from signallab.comparison.gate_sentences import outcome_in_words
from signallab.errors import LabError
from signallab.problems import Exit, exit_code
from signallab.text import cut
from signallab.wording import Wording

PREFIX = "signallab://runs/"
PAGE_SIZE = 50
_JSON = "application/json"


@contextmanager
def as_protocol_error(words: Wording) -> Iterator[None]:
    """Outside a tool's result, a failure can only be a JSON-RPC error."""
    try:
        yield
    except LabError as error:
        is_input = exit_code(error.problem) == Exit.INVALID
        code = types.INVALID_PARAMS if is_input else types.INTERNAL_ERROR
        raise MCPError(code, words.problem(error.problem), words.error(error.problem)) from None


def report_handlers(client: Client, words: Wording) -> dict[str, Any]:
    """The keywords with which the SDK's server offers reports, newest first."""

    async def list_reports(
        _: object, request: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        cursor = request.cursor if request else None
        with as_protocol_error(words):
            runs = (await client.call(RunsList(limit=PAGE_SIZE, before=cursor or ""))).runs
        resources = [
            types.Resource(
                uri=PREFIX + quote(run.name),
                name=run.name,
                title=f"{cut(run.experiment)}: {outcome_in_words(run, words)}",
                mime_type=_JSON,
            )
            for run in runs
        ]
        last = runs[-1].name if len(runs) == PAGE_SIZE else None
        return types.ListResourcesResult(resources=resources, next_cursor=last)

    async def list_templates(*_: object) -> types.ListResourceTemplatesResult:
        template = types.ResourceTemplate(
            uri_template=PREFIX + "{name}",
            name="report",
            description="A stored run's whole report, by its name from list_runs.",
            mime_type=_JSON,
        )
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def read_report(
        _: object, request: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        with as_protocol_error(words):
            if not request.uri.startswith(PREFIX):
                raise LabError("runs.not_found", name=cut(request.uri))
            report = await client.call(RunReport(unquote(request.uri.removeprefix(PREFIX))))
        text = msgspec.json.encode(report).decode()
        content = types.TextResourceContents(uri=request.uri, text=text, mime_type=_JSON)
        return types.ReadResourceResult(contents=[content])

    return {
        "on_list_resources": list_reports,
        "on_list_resource_templates": list_templates,
        "on_read_resource": read_report,
    }
