import pytest

from tests.engines import edges, last_step

START, END = {"type": "start"}, {"type": "end"}


def log(name, message=""):
    return {"id": name, "type": "log", "message": message}


def delay(name, ms):
    return {"id": name, "type": "delay", "ms": ms}


def passed(result, *ids):
    steps = [step for step in result.steps if step.state == "passed"]
    return (
        [step.detail for step in steps if step.node_id in ids]
        if ids
        else [step.node_id for step in steps]
    )


def test_a_join_waits_and_the_end_passes_once(engine):
    result = engine.run(
        *(
            START,
            {"type": "fork"},
            delay("slow", 30),
            log("quick"),
            {"type": "join"},
            log("beside"),
            END,
        ),
        edges=edges(
            "start>fork:branch1>slow>join>end", "fork:branch2>quick>join", "start>beside>end"
        ),
    )
    order = passed(result)
    assert result.passed
    assert order[-2:] == ["join", "end"]
    assert sorted(order) == sorted(result.nodes)
    assert last_step(result, "slow").ms >= 30


def test_without_a_join_a_node_runs_once_per_arrival(engine):
    result = engine.run(
        *(START, log("a"), log("b"), log("met", "{{counter}}"), END),
        edges=edges("start>a>met>end", "start>b>met"),
    )
    assert passed(result, "met") == ["1", "2"]


def test_generated_values_do_not_depend_on_how_branches_interleave(engine):
    def values(first_ms, second_ms, seed):
        text = "{{uuid}} {{random_int(1, 1000000)}} {{pick(a, b, c)}}"
        result = engine.run(
            *(
                START,
                delay("d1", first_ms),
                delay("d2", second_ms),
                log("a", text),
                log("b", text),
                END,
            ),
            edges=edges("start>d1>a>end", "start>d2>b>end"),
            seed=seed,
        )
        return passed(result, "a") + passed(result, "b")

    assert values(0, 50, seed=5) == values(50, 0, seed=5) != values(0, 0, seed=6)


@pytest.mark.parametrize(
    ("expected", "limit", "passes", "after", "code"),
    [
        (None, False, 3, ["done"], None),
        ("3", False, 2, ["done"], None),
        ("never", True, 3, ["limit"], None),
        ("never", False, 3, [], "loop.limit"),
    ],
)
def test_loops(engine, expected, limit, passes, after, code):
    until = expected and {"value": "{{counter}}", "expected": expected}
    nodes = [
        START,
        {"type": "loop", "max": 3, "until": until},
        log("body"),
        log("done", "done"),
        END,
    ]
    wires = ["start>loop:body>body>loop:done>done>end"]
    if limit:
        nodes.append(log("limit", "limit"))
        wires.append("loop:limit>limit>end")
    result = engine.run(*nodes, edges=edges(*wires))
    assert len(passed(result, "body")) == passes
    assert passed(result, "done", "limit") == after
    assert (result.error and result.error.code) == code


def test_the_first_failure_ends_the_other_branches(engine):
    check = {"type": "assert_value", "value": "1", "expected": "2"}
    result = engine.run(
        *(START, delay("long", 60_000), log("never"), check, END),
        edges=edges("start>long>never>end", "start>assert_value>end"),
        timeout=30,
    )
    assert (result.outcome, result.error.code, result.error.node) == (
        "failed",
        "assert.value",
        "assert_value",
    )
    assert passed(result) == ["start"]


def test_a_join_behind_alternatives_says_who_never_came(engine):
    branch = {"id": "if", "type": "branch_value", "value": "1", "expected": "1"}
    result = engine.run(
        *(START, branch, log("yes"), log("no"), {"type": "join"}, END),
        edges=edges("start>if:yes>yes>join>end", "if:no>no>join"),
    )
    assert (result.error.code, result.error.params["sources"]) == ("run.join_waiting", ["no"])


def test_a_run_times_out(engine):
    result = engine.run(delay("long", 60_000), timeout=1)
    assert (result.outcome, result.error.code) == ("failed", "run.timeout")
    assert result.report_path


def test_branches_that_keep_doubling_meet_a_limit(engine):
    layers = [(f"a{at}", f"b{at}") for at in range(20)]
    wires = [
        f"{a}>{b}"
        for upper, lower in zip([("start",), *layers], [*layers, ("end",)], strict=True)
        for a in upper
        for b in lower
    ]
    result = engine.run(
        START, *(log(name) for layer in layers for name in layer), END, edges=edges(*wires)
    )
    assert result.error.code == "run.too_many_branches"
