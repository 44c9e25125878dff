"""Arguments that several tools have."""

from typing import Annotated

from mcp_front.tool import shown_as
from signallab.commands.outputs import Out
from signallab.documents import messages
from signallab.documents.fields import about
from signallab.experiments.experiment import ParamValues

Background = Annotated[bool, about("answer at once with a job_id, for get_run")]
Library = Annotated[str, about("another library's path")]
Outputs = Annotated[
    Out | None,
    shown_as(
        type="object",
        description="{otlp: URL, tags: {…}} pushes metrics; {requests: FILE} writes a CSV row each",
    ),
]
Params = Annotated[ParamValues, about("parameter values by name")]
Seed = Annotated[messages.Seed, shown_as(type="integer", description="repeats random choices")]
