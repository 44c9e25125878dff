"""Steps that send."""

from http.cookiejar import CookieJar

from signallab.documents import nodes
from signallab.errors import LabError, located
from signallab.text import cut
from workers.protocols import http
from workers.run.context import Done, Run, Step, performs


def cookies(run: Run) -> CookieJar:
    """For `run.shared`. The jar stays empty if the document keeps no cookies."""
    return http.cookie_jar(keeps=bool(run.task.experiment.cookies))


@performs(nodes.Http)
async def send_http(node: nodes.Http, step: Step) -> Done:
    run, request = step.run, node.request
    step.act()
    with located(field=("request", "url")):
        response = await http.exchange(
            request, run.job.options, run.shared(cookies), run.task.secrets.values()
        )
        if response.problem:
            raise LabError(response.problem)
    step.branch.response = response
    facts = {"status": response.status, "ms": response.latency_ms}
    return Done("step.http", {"method": request.method, "url": cut(request.url), **facts})
