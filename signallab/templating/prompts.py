"""`words(200, 800)`: prompts for a language model, drawn from the seed."""

import random
from string import ascii_lowercase
from typing import Any

from signallab.templating.generators import Bounds, Invalid
from signallab.templating.scope import Expression, Scope, derive_seed
from signallab.templating.values import as_str, bounded

MAX_WORDS = 1_000_000
#: Enough for the first words of a million prompts to differ.
_FIRST_WORD_LETTERS = 9
#: Common enough to be one token each, so that a prompt has about as many tokens as words.
_VOCABULARY = """
about above across after again air also always animal answer apple area arm around art baby back
ball bank base bear bed before begin behind best between big bird black blue board boat body book
box bread bridge bring brown build call car care carry case cat chair change child city class clean
clear close cloud coast cold color come common corn country cover cross dark day deep desk dog door
down draw dream drive dry early earth east edge egg end engine even every eye face fall family far
farm fast field fill find fire first fish floor flower fly follow food foot forest form free friend
front fruit full game garden give glass gold good grass great green ground group grow half hand hard
head hear heart heavy help high hill hold home horse hot hour house ice idea iron island keep key
king know lake land large last late learn leave left letter life light line list little live long
look low machine make map mark market metal middle milk mind money moon morning mountain move music
name near never new next night north note number ocean office oil old open order page paper park
people picture place plan plant play point power question quick quiet rain read red rest right ring
river road rock room round run salt sand school sea season seed ship shop short show side silver
simple sky sleep slow small snow soft song sound south space spring square stand star start station
step stone story street strong summer sun table talk thing think time today town train tree turn
under village voice walk wall warm watch water wave weather week west wheel white wind window winter
wood word work world write year yellow young
""".split()  # noqa: SIM905


class Words(Expression):
    """So many words, or between two bounds. With a `seed` of its own it is always the same text.

    The first word is made up, so that a server's prefix cache has seen no part of a prompt before.
    """

    def __init__(
        self, arguments: list[Expression], named: dict[str, Expression], invalid: Invalid
    ) -> None:
        if len(arguments) not in (1, 2) or named.keys() - {"seed"}:
            raise invalid()
        self._lengths = Bounds([arguments[0], arguments[-1]], _lengths, invalid)
        self._seed = named.get("seed")

    def evaluate(self, scope: Scope) -> Any:
        fewest, most = self._lengths.within(scope)
        if self._seed is None:
            chance = random.Random(scope.draw())
        else:
            chance = random.Random(derive_seed(0, "words", as_str(self._seed.evaluate(scope))))
        count = chance.randint(fewest, most)
        if not count:
            return ""
        first = "".join(chance.choices(ascii_lowercase, k=_FIRST_WORD_LETTERS))
        return bounded(" ".join([first, *chance.choices(_VOCABULARY, k=count - 1)]))


def _lengths(fewest: str, most: str) -> tuple[int, int]:
    if not 0 <= int(fewest) <= int(most) <= MAX_WORDS:
        raise ValueError(most)
    return int(fewest), int(most)
