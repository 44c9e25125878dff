"""The Python in an experiment: where it is, what is wrong with it, and a script as steps."""

from collections.abc import Callable, Iterator

from msgspec.structs import asdict, replace

from signallab.documents.nodes import Node
from signallab.errors import LabError
from signallab.experiments.experiment import Experiment
from signallab.experiments.nodes import Journey, Python
from signallab.experiments.nodes.code import RequestDefaults
from signallab.experiments.nodes.journeys import nested_steps
from signallab.problems import Path, Problem, problem
from signallab.scripts.files import Code
from signallab.scripts.sources import outline_of
from signallab.templating import Scope, compile_template
from signallab.text import nearest

#: The function that is a pass of a script, unless the document names another.
JOURNEY = "journey"


def code_in(node: Node) -> Iterator[tuple[Path, Code]]:
    """Each script and hook of a node and of its steps, in whichever field."""
    for path, step in (((), node), *nested_steps(node)):
        for name, value in asdict(step).items():
            if isinstance(value, Code):
                yield (*path, name), value


def refuse_code(experiment: Experiment) -> None:
    """Raise at the first script or hook, for an engine whose owner has not allowed code."""
    for node in experiment.nodes:
        for path, _ in code_in(node):
            raise LabError("script.not_allowed", node=node.id, field=path)


def code_problems(node: Node, read_secret: Callable[[str, str, Path], object]) -> Iterator[Problem]:
    """Compile a node's code without running it, and read each secret that it names."""
    for path, code in code_in(node):
        if code.base64 is None:
            continue  # The reader has already reported the missing file.
        try:
            outlines = [outline_of(m.base64, code.shown_name(m)) for m in code.all_modules()]
        except LabError as error:
            yield error.problem.at(node.id, path)
            continue
        function = code.function or (JOURNEY if path == ("script",) else "")
        if not function:
            yield problem("script.function_unnamed", node=node.id, field=path, path=code.path)
        elif not outlines[0].may_define(function):
            near = nearest(function, outlines[0].names or ())
            missing = problem("script.function_missing", path=code.path, name=function, **near)
            yield missing.at(node.id, path)
        for name in (name for outline in outlines for name in outline.secrets):
            read_secret(name, node.id, path)


def base_url_of(defaults: RequestDefaults | None, scope: Scope) -> str:
    """The default base of a script's relative URLs: `request.url`, or else the parameter `base`."""
    written = defaults and compile_template(defaults.url).render(scope)
    return (written or scope.params.get("base", "")).strip()


def script_as_steps(journey: Journey) -> None:
    """Give a valid journey the `python` steps that call its script's functions, if it has one."""
    script = journey.script
    if script is None:
        return
    outline = outline_of(script.content, script.shown_name(script.all_modules()[0]))

    def calling(function: str) -> list[Node]:
        step = Python(
            id=f"{journey.id[:100]}.{function[:99]}",
            call=replace(script, name=f"{script.path}:{function}"),
        )
        return [step] if outline.may_define(function) else []

    journey.setup = [*journey.setup, *calling("setup")]
    journey.steps = calling(script.function or JOURNEY)
    journey.teardown = [*calling("teardown"), *journey.teardown]
