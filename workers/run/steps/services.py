"""Steps of the emulators and relays that a run owns."""

from collections.abc import Iterator
from contextlib import contextmanager

from signallab.command_types import Job, JobStart
from signallab.commands.emulators import EmulatorDown, EmulatorStart
from signallab.commands.relays import NetsimCut, NetsimSetProfile, NetsimStart, RelayConfig
from signallab.documents.fields import rendered
from signallab.documents.messages import MAX_SEED
from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.experiments.nodes.services import ImpairmentCut
from signallab.network.addresses import parse_bind
from signallab.preparing.emulating import emulator_url
from signallab.problems import FieldRef
from signallab.templating import derive_seed
from workers.run.context import Done, RunContext, Step, opens, performs
from workers.run.sockets import Sockets


class _Jobs(dict[str, Job]):
    """The job that each emulator and impairment node has started."""

    def __init__(self, _: RunContext) -> None:
        super().__init__()


@opens(nodes.EmulatorNode)
async def open_emulator(node: nodes.EmulatorNode, run: RunContext) -> None:
    """Start the node's emulator as a child job of the run."""
    start = EmulatorStart(node.emulator, run.task.params, _seed(node, run), node.id)
    with _fields_within("emulator"):
        await _open(node, run, start)


@opens(nodes.Impairment)
async def open_relay(node: nodes.Impairment, run: RunContext) -> None:
    """Start the node's relay as a child job of the run."""
    node = rendered(node, run.scope(node))
    config = RelayConfig(
        node.listen, node.target, node.profile, _seed(node, run), node.protocol, node.capture
    )
    await _open(node, run, NetsimStart(config, node.id))


@performs(nodes.EmulatorNode)
async def emulator(node: nodes.EmulatorNode, step: Step) -> Done:
    """Report where the emulator listens. It was started before the first step."""
    job = step.run.shared(_Jobs)[node.id]
    local = job.params["local"]
    if node.variable:
        address = parse_bind(local).reachable()
        facts = {"url": emulator_url(job), "address": str(address), **address._asdict()}
        authority = {"ca": job.params["ca"]} if job.params.get("ca") else {}
        step.keep(node.variable, facts | authority)
    return Done("step.emulator", {"local": local})


@performs(nodes.EmulatorState)
async def emulator_state(node: nodes.EmulatorState, step: Step) -> Done:
    """Take an emulator down, or bring it up and renew the run's subscriptions to it."""
    await step.run.job.call(EmulatorDown(step.run.children[node.emulator], node.down, node.fault))
    if not node.down:
        port = parse_bind(step.run.shared(_Jobs)[node.emulator].params["local"]).port
        for renew in step.run.shared(Sockets).renewals[port]:
            await renew()
    return Done("step.emulator_down" if node.down else "step.emulator_up", {"name": node.emulator})


@performs(nodes.Impairment)
async def impairment(node: nodes.Impairment, step: Step) -> Done:
    """Report where the relay listens. It was started before the first step."""
    local = step.run.shared(_Jobs)[node.id].params["local"]
    facts = {"local": local, "target": node.target}
    if node.capture:
        return Done("step.impairment_capturing", facts | {"job_id": step.run.children[node.id]})
    return Done("step.impairment", facts)


@performs(nodes.ImpairmentChange)
async def impairment_change(node: nodes.ImpairmentChange, step: Step) -> Done:
    """Give one of the run's relays a new profile while it keeps running."""
    await step.run.job.call(NetsimSetProfile(step.run.children[node.relay], node.profile))
    return Done("step.impairment_change", {"name": node.relay})


@performs(ImpairmentCut)
async def impairment_cut(node: ImpairmentCut, step: Step) -> Done:
    """Cut the open TCP connections of one of the run's relays, and record how many."""
    count = await step.run.job.call(NetsimCut(step.run.children[node.relay]))
    return Done("step.impairment_cut", {"name": node.relay, "connections": count})


async def _open(node: nodes.Node, run: RunContext, start: JobStart) -> None:
    job = await run.job.call(start)
    run.children[node.id] = job.id
    run.shared(_Jobs)[node.id] = job


def _seed(node: nodes.Node, run: RunContext) -> int:
    return derive_seed(run.task.seed, node.id) & MAX_SEED


@contextmanager
def _fields_within(key: str) -> Iterator[None]:
    """Prefix the fields of an emulator's errors with `key`, where its document is in the node."""
    try:
        yield
    except LabError as error:
        for each in error.problems:
            if each.field:
                each.field = FieldRef(each.field.key, each.field.index, f"{key}.{each.field}")
        raise
