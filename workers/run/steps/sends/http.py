"""Sending HTTP requests, as a step and as a single send."""

from contextlib import closing

from signallab.errors import LabError, located
from signallab.problems import problem
from signallab.protocols.http.commands import MAX_DOWNLOAD, HttpRequest, HttpResponse
from signallab.protocols.http.nodes import Http
from signallab.text import cut
from signallab.wording import wording
from workers.protocols.http.bodies import MAX_BODY
from workers.protocols.http.client import exchange
from workers.protocols.http.connections import Connections
from workers.protocols.http.cookies import CookieJar
from workers.run.context import Done, Run, Step, performs
from workers.run.cookies import cookies
from workers.run.steps.sends.base import answers, begin_action
from workers.runtime import JobContext


def connections(run: Run) -> Connections:
    """For `run.shared`: the connections that the run's steps reuse."""
    return run.cleanup.enter_context(closing(Connections(run.job.options)))


@performs(Http)
async def send_http(node: Http, step: Step) -> Done:
    """Send the request, and leave its response for the checks that follow."""
    run, request = step.run, node.request
    jar = run.shared(cookies) if run.task.experiment.cookies else None
    begin_action(step)
    with located(field=("request", "url")):
        response = await exchange(request, run.shared(connections), jar, run.task.secrets.values())
        if response.problem:
            raise LabError(response.problem)
    step.branch.response = response
    facts = {"method": request.method, "url": cut(request.url), "status": response.status}
    done = Done("step.http", facts | {"ms": response.latency_ms})
    if response.stream and response.stream.events:
        done.key = "step.http_stream"
        done.params |= {
            "events": response.stream.events,
            "first_ms": response.stream.first_event_ms,
        }
    if response.resent:
        done.warnings.append(problem("http.resent"))
    return done


@answers(HttpRequest)
async def send_http_once(command: HttpRequest, job: JobContext) -> HttpResponse:
    """Send on a new connection, so that the latency always includes connecting."""
    limit = MAX_DOWNLOAD if command.download else MAX_BODY
    with closing(Connections(job.options)) as own:
        response = await exchange(command.request, own, CookieJar(), body_limit=limit)
    response.error = wording().problem(response.problem) if response.problem else None
    return response
