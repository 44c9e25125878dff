import pytest

from signallab.errors import LabError
from signallab.templating import Scope, compile_template


def prompts(text, count=1, seed=1):
    template, scope = compile_template(text), Scope({"n": "5"}, seed=seed)
    return [scope.begin(counter) or template.render(scope) for counter in range(count)]


def test_prompts_come_from_the_seed_and_differ_from_their_first_word():
    made = prompts("{{words(2, 8)}}", 3000)
    assert {len(each.split()) for each in made} == set(range(2, 9))
    assert len({each.split()[0] for each in made}) == 3000
    assert prompts("{{words(2, 8)}}", 5) == made[:5] != prompts("{{words(2, 8)}}", 5, seed=2)


def test_a_seed_of_its_own_gives_a_shared_prefix():
    (shared,) = {*prompts("{{words(n, seed=1)}}", 3), *prompts("{{words(5, seed=1)}}", seed=2)}
    assert len(shared.split()) == 5 and [shared] != prompts("{{words(5, seed=2)}}")
    assert prompts("{{words(0)}}") == [""]


@pytest.mark.parametrize("arguments", ["", "8, 2", "-1", "1.5", "1, 2, 3", "2000000", "1, x=2"])
def test_wrong_lengths_are_refused(arguments):
    with pytest.raises(LabError):
        prompts(f"{{{{words({arguments})}}}}")
