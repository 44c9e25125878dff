"""Steps that only steer the run."""

from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.templating.matching import compare_at
from signallab.text import cut
from workers.run.context import Done, Step, performs


@performs(nodes.Start, nodes.End, nodes.Fork, nodes.Join)
async def pass_through(node: nodes.Node, _: Step) -> Done:
    """Only report the node. The walker does the forking and joining."""
    return Done(f"step.{node.type}")


@performs(nodes.Loop)
async def loop(node: nodes.Loop, step: Step) -> Done:
    """Begin another pass or leave. This runs on entering, and whenever the body leads back."""
    branch = step.branch
    passes = 0 if branch.passes is None else branch.passes + 1
    branch.passes = None
    if passes and node.until:
        until = step.render(node.until, ("until",))
        if compare_at(("until", "value"), until.value, until.op, until.expected):
            return Done("step.loop_done", {"count": passes}, "done")
    if passes < node.max:
        branch.passes = passes
        return Done("step.loop_pass", {"number": passes + 1, "max": node.max}, "body")
    if node.until is None:
        return Done("step.loop_done", {"count": passes}, "done")
    if not step.is_wired("limit"):
        raise LabError("loop.limit", field="max", max=node.max, value=cut(until.value, 60))
    return Done("step.loop_limit", {"max": node.max}, "limit")
