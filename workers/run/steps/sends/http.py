"""Sending HTTP requests, as a step and as a single send."""

from http.cookiejar import CookieJar

from signallab.commands import sends
from signallab.documents import nodes
from signallab.errors import LabError, located
from signallab.text import cut
from signallab.wording import wording
from workers.protocols import http
from workers.run.context import Done, Run, Step, performs
from workers.run.steps.sends.base import answers, begin_action
from workers.runtime import JobContext


def cookies(run: Run) -> CookieJar:
    """For `run.shared`. The jar stays empty if the document keeps no cookies."""
    return http.cookie_jar(keeps=run.task.experiment.cookies)


@performs(nodes.Http)
async def send_http(node: nodes.Http, step: Step) -> Done:
    run, request = step.run, node.request
    begin_action(step)
    with located(field=("request", "url")):
        response = await http.exchange(
            request, run.job.options, run.shared(cookies), run.task.secrets.values()
        )
        if response.problem:
            raise LabError(response.problem)
    step.branch.response = response
    facts = {"status": response.status, "ms": response.latency_ms}
    return Done("step.http", {"method": request.method, "url": cut(request.url), **facts})


@answers(sends.HttpRequest)
async def send_http_once(command: sends.HttpRequest, job: JobContext) -> sends.HttpResponse:
    response = await http.exchange(command.request, job.options, http.cookie_jar())
    response.error = wording().problem(response.problem) if response.problem else None
    return response
