"""The parts of a group with `parallel`, and what may be in one."""

from collections.abc import Iterator, Sequence

from signallab.documents.nodes import Node
from signallab.experiments.load_checks import is_measured
from signallab.experiments.nodes import Delay, Group
from signallab.experiments.nodes.journeys import step_lists
from signallab.problems import Path, Problem, problem
from signallab.protocols.ws.nodes import WaitWs, WsClose, WsSend

#: Parallel groups within each other multiply their widths, up to this many parts for one user.
MAX_AT_ONCE = 1000


def parts_of(steps: Sequence[Node]) -> list[range]:
    """The positions of the steps that stay together, while the parts run side by side.

    A part is one step that takes time, with those after it that take none, such as its checks.
    """
    starts = [at for at, step in enumerate(steps) if _takes_time(step)][1:]
    return list(map(range, [0, *starts], [*starts, len(steps)]))


def parallel_problems(node: Node, at: Path = (), at_once: int = 1) -> Iterator[Problem]:
    """Check the steps inside a node, of which `at_once` may be running at the same time."""
    for way, steps in step_lists(node):
        for position, step in enumerate(steps):
            path = (*at, *way, position)
            width = at_once * (step.parallel if isinstance(step, Group) else 1)
            if width > MAX_AT_ONCE:
                yield problem("parallel.too_wide", field=(*path, "parallel"), max=MAX_AT_ONCE)
            elif at_once > 1 and is_measured(step) and not _can_run_beside_others(step):
                yield problem("parallel.step_unsupported", field=path, type=step.type)
            else:
                yield from parallel_problems(step, path, width)


def _takes_time(step: Node) -> bool:
    return is_measured(step) or isinstance(step, Delay) or bool(step_lists(step))


def _can_run_beside_others(step: Node) -> bool:
    """Whether a step may stand in a parallel group.

    Each part has connections of its own, so a step that needs its user's session, as MQTT does, may
    not.
    """
    return step.gives_response or isinstance(step, WsSend | WaitWs | WsClose)
