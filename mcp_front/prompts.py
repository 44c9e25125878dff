"""Prompts: common jobs that a user can pick in the assistant's menu."""

from dataclasses import dataclass
from typing import Any

import mcp_types as types

from mcp_front.resources import as_protocol_error
from signallab.errors import LabError
from signallab.text import cut
from signallab.wording import Wording


@dataclass(frozen=True)
class Prompt:
    """`text` has a place for its one argument. It is offered where the tool `needs` is."""

    title: str
    description: str
    argument: str
    meaning: str
    needs: str
    text: str


PROMPTS = {
    "load_test": Prompt(
        "Load-test this",
        "Check a URL, put it under load, and report its rate, latencies, failures and events.",
        "target",
        "a URL, and any goal, such as 500 requests a second with p95 under 100 ms",
        "run_load",
        """Load-test this with signallab: {}

1. Send one request first, and check that the answer is the right one. If the target does not look \
like mine to test, ask me.
2. Run run_load for a few seconds at a low rate, then at the rate I named. If I named none, use \
find_capacity with thresholds on p95_ms and error_rate. If it takes a login or several requests, \
read about journeys in describe_nodes and use run_experiment.
3. Read the events, limited_by and the warnings before you trust the numbers.
4. Tell me the rate achieved, p50, p95, p99, what happened and when, and the run's name.""",
    ),
    "find_regression": Prompt(
        "Find the regression",
        "Compare an experiment's stored runs to find since when it is worse, and in what.",
        "experiment",
        "the name of an experiment that has stored runs",
        "compare_runs",
        """Find out whether, and since when, this experiment has got worse: {}

1. ToolCall list_runs for it, and look for where rps, p95_ms or error_rate changed.
2. ToolCall compare_runs with up to three runs from before that point and three from after. Go by \
`verdict`, which allows for noise, and heed warnings that the runs differ in their set-up.
3. ToolCall get_run on the first bad run, and read its events, failures, slowest requests and steps.
4. Tell me the last good run and the first bad one, which step and metric moved by how much, and \
what the evidence points to. If the verdict is inconclusive, say so.""",
    ),
    "mock_api": Prompt(
        "Mock this API",
        "Start a local emulator of an API from its description, and try each of its routes.",
        "api",
        "a description, an OpenAPI document, or example requests and answers",
        "start_emulator",
        """Mock this API with signallab: {}

1. If that is OpenAPI, HAR, Postman or WireMock, turn it into an emulator with import_document. \
Otherwise read describe_nodes with the topic emulators, and write one with believable answers.
2. Start it with start_emulator on 127.0.0.1:0.
3. Try each route with send_http, and look for unmatched requests in emulator_exchanges.
4. Tell me its URL and job id, and give me the emulator as JSON so that I can keep it.""",
    ),
}


def prompt_handlers(tools: set[str], words: Wording) -> dict[str, Any]:
    """The keywords with which the SDK's server offers the prompts that these tools can serve."""
    offered = {name: prompt for name, prompt in PROMPTS.items() if prompt.needs in tools}

    async def list_prompts(*_: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[_listed(*each) for each in offered.items()])

    async def get_prompt(_: object, request: types.GetPromptRequestParams) -> types.GetPromptResult:
        with as_protocol_error(words):
            if request.name not in offered:
                raise LabError("mcp.prompt_unknown", name=cut(request.name), known=list(offered))
            prompt = offered[request.name]
            given = (request.arguments or {}).get(prompt.argument, "").strip()
            if not given:
                raise LabError("node.required", field=prompt.argument)
        content = types.TextContent(type="text", text=prompt.text.format(given))
        messages = [types.PromptMessage(role="user", content=content)]
        return types.GetPromptResult(description=prompt.description, messages=messages)

    return {"on_list_prompts": list_prompts, "on_get_prompt": get_prompt} if offered else {}


def _listed(name: str, prompt: Prompt) -> types.Prompt:
    argument = types.PromptArgument(name=prompt.argument, description=prompt.meaning, required=True)
    return types.Prompt(
        name=name, title=prompt.title, description=prompt.description, arguments=[argument]
    )
