"""Draws journeys from the tables of features."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from bench.cliffs import features
from bench.cliffs.features import KEPT, VALUE, Fields, Login, Outcome, Reading
from bench.cliffs.floors import Work
from bench.cliffs.site import Answers
from bench.senders import FLAT_OUT

T = TypeVar("T")


@dataclass(frozen=True)
class Journey:
    number: int
    #: Its parameter `port` is the server's, and its files are those of `write_files`.
    document: dict[str, Any]
    features: list[str]
    answers: Answers
    version: str
    #: What one execution of each request cannot do without, by its step's id.
    work: dict[str, list[Work]]

    @property
    def name(self) -> str:
        return f"Journey {self.number:03}"


def draw(seed: int, count: int) -> list[Journey]:
    """A smaller count gives the first of the same journeys."""
    dealer = _Dealer(seed)
    return [_Draft(dealer).journey(number) for number in range(1, count + 1)]


class _Dealer:
    """Deals each table like a deck of cards, so that no feature is left out by bad luck."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self._decks: dict[int, list[str]] = {}

    def deal(self, table: Mapping[str, object]) -> str:
        deck = self._decks.setdefault(id(table), [])
        if not deck:
            deck += self.random.sample(list(table), len(table))
        return deck.pop()


class _Draft:
    """One journey while it is being drawn."""

    def __init__(self, dealer: _Dealer) -> None:
        self._dealer = dealer
        self._features: list[str] = []
        self._work: dict[str, list[Work]] = {}
        #: Expressions that the next request must send, so that no engine can skip an extract.
        self._unsent: list[str] = []

        tls, self._version = self._take(features.TRANSPORTS)
        kb, framing = self._take(features.SIZES), self._take(features.FRAMINGS)
        may_close = not tls and self._version == "1.1" and self._sometimes()
        reuse = self._take(features.REUSE) if may_close else True
        self._answers = Answers(tls, kb, framing, reuse)
        self._host, connecting = self._take(features.HOSTS)
        self._connecting = {"version": self._version, "reuse": reuse, **connecting}
        if tls:
            self._connecting["tls"] = self._take(features.TRUST)
        elif self._version == "1.1" and not connecting:
            self._connecting |= self._take(features.PROXIES)

    def journey(self, number: int) -> Journey:
        node: Fields = {"id": "load", "type": "journey"}
        if self._take(features.SETUP):
            node["setup"] = self._exchange()
        if table := self._take(features.TABLES):
            node["data"] = {"row": table}
            self._unsent.append("row.term")
        steps = self._exchange()
        for _ in range(self._dealer.random.randint(1, 2)):
            steps += self._in_a_flow() if self._sometimes() else self._exchange()
        if self._sometimes():
            steps.append(self._take(features.OTHER_STEPS))
        steps += self._checks_of_unsent()
        node |= {"steps": steps, "load": FLAT_OUT}
        params = features.PARAMS | {"port": "80"}
        document = {"name": f"Journey {number:03}", "params": params, "nodes": [node]}
        return Journey(number, document, self._features, self._answers, self._version, self._work)

    def _take(self, table: Mapping[str, T]) -> T:
        name = self._dealer.deal(table)
        if name and name not in self._features:
            self._features.append(name)
        return table[name]

    def _sometimes(self) -> bool:
        return self._dealer.random.random() < 0.4

    def _in_a_flow(self) -> list[Fields]:
        flow = self._take(features.FLOWS)
        if "each" in flow:
            self._unsent.append(flow["variable"])
        steps = self._exchange() + self._checks_of_unsent()
        if "until" in flow:
            source = {"from": "header", "expr": "X-Request-Id", "variable": "answer_id"}
            steps.append({"type": "extract", **source})
        if flow["type"] == "choose":
            return [flow | {"options": [{"weight": 3, "steps": steps}, {"weight": 1}]}]
        return [flow | {"steps": steps}]

    def _checks_of_unsent(self) -> list[Fields]:
        return [
            {"type": "assert_value", "value": value, "op": "not_empty"}
            for value in self._take_unsent()
        ]

    def _take_unsent(self) -> list[str]:
        unsent, self._unsent = self._unsent, []
        return ["{{" + expression + "}}" for expression in unsent]

    def _exchange(self) -> list[Fields]:
        """A request, and the steps that read its answer."""
        step_id = f"request{len(self._work) + 1}"
        work = self._work[step_id] = []
        reading = self._take(features.READINGS)
        # Only an answer with a 2xx status is read as a stream.
        may_differ = "stream" not in reading.request and self._sometimes()
        outcome = self._take(features.OUTCOMES) if may_differ else Outcome()
        login = self._take(features.LOGINS) if self._sometimes() else Login()
        request = self._with_values(self._request(reading, outcome, login), work)
        steps = [{"id": step_id, "type": "http", "request": request, **outcome.step}]

        if outcome.last != 200 or reading.step.get("type") == "assert_status":
            steps.append({"type": "assert_status", "status": outcome.last})
        if reading.step.get("type") == "extract":
            variable = f"kept{len(self._work)}"
            steps.append(reading.step | {"variable": variable})
            self._unsent.append(reading.use.replace(KEPT, variable))
        elif reading.step and reading.step["type"] != "assert_status":
            steps.append(reading.step)

        on_body = list(reading.work)
        if self._answers.framing == "gzip" and (on_body or reading.step.get("from") == "body"):
            on_body.append(Work("inflate"))
        path = self._answers.path(reading.body_format, outcome.last)
        work += [each._replace(path=path) for each in on_body]
        if login.scheme == "Digest":
            work += features.DIGEST_WORK * (1 if outcome.first == outcome.last else 2)
        return steps

    def _request(self, reading: Reading, outcome: Outcome, login: Login) -> Fields:
        last_segments, query, headers = self._take(features.PLACES)
        cookies, own_cookie = self._take(features.COOKIES) if self._sometimes() else ("", {})
        if reading.step.get("from") == "cookie":
            cookies, own_cookie = cookies or "1", {}
        query += "".join(f"&seen={value}" for value in self._take_unsent())
        origin = f"http{'s' * self._answers.tls}://{login.in_url}{self._host}:" + "{{port}}"
        path = self._answers.path(reading.body_format, outcome.first) + last_segments
        return {
            "url": f"{origin}{path}?login={login.scheme}&set={cookies}{query}",
            "headers": self._answers.request_headers | headers | own_cookie,
            **self._take(features.BODIES),
            **login.fields,
            **outcome.request,
            **reading.request,
            "timeout_ms": 20_000,
            **self._connecting,
        }

    def _with_values(self, written: Any, work: list[Work]) -> Any:
        """A copy in which a drawn value stands for each `VALUE`. Its work joins the list."""
        if isinstance(written, dict):
            return {key: self._with_values(each, work) for key, each in written.items()}
        if isinstance(written, list):
            return [self._with_values(each, work) for each in written]
        if isinstance(written, str) and VALUE in written:
            value = self._take(features.VALUES)
            if value.work:
                work.append(value.work)
            return written.replace(VALUE, value.template)
        return written
