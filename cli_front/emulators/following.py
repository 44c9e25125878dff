"""Prints a running emulator's exchanges."""

from cli_front.output import Output
from signallab.client import Client
from signallab.command_types import Job
from signallab.commands.emulators import EmulatorExchanges
from signallab.errors import LabError
from signallab.preparing.emulating import emulator_url
from signallab.results.services import Exchange, Exchanges, Outcome

#: Each look shows this many exchanges at most, so that printing never slows the emulator.
SHOWN_PER_LOOK = 100
#: This many exchanges can be waited for until their answer and their `then` have ended.
MAX_AWAITED = 20


class Follower:
    """Announces one emulator. Each exchange is printed once, when its outcome is known."""

    def __init__(self, client: Client, job: Job, out: Output) -> None:
        self._client = client
        self._job = job
        self._out = out
        self._seen = self._events_seen = 0
        self._awaited: dict[int, Exchange] = {}
        url = emulator_url(job)
        out.event("started", job.params, job_id=job.id, url=url)
        out.note(out.words.text("cli.listening", name=job.label, url=url), "heading")

    async def look(self) -> Exchanges:
        """Print what is new, and give the latest page."""
        out, job = self._out, self._job
        for seq, before in list(self._awaited.items()):
            again = await self._client.call(EmulatorExchanges(job.id, seq - 1, 1))
            del self._awaited[seq]
            if again.dropped or not again.exchanges:
                self._print(before)
            else:
                self._take(again.exchanges[0])
        page = await self._client.call(EmulatorExchanges(job.id, self._seen, SHOWN_PER_LOOK))
        for event in page.events or ():
            if event.seq > self._events_seen:
                self._events_seen = event.seq
                out.event("event", event, job_id=job.id, emulator=job.label)
                out.line(f"{job.label}  {event.peer}  {event.request}", "faint")
        for exchange in page.exchanges:
            self._take(exchange)
        newest = max((each.seq for each in page.exchanges), default=self._seen)
        if page.more:
            newest = max(newest, page.counts.total)
        count = newest - self._seen - len(page.exchanges)
        if count > 0:
            out.event("skipped", job_id=job.id, emulator=job.label, count=count)
            out.line(f"{job.label}  {out.words.text('cli.skipped', count=count)}", "faint")
        self._seen = newest
        out.warn(page.errors)
        if page.ended:  # On a lab host, someone else may stop it.
            raise LabError("emulator.not_running", job_id=job.id, state="stopped")
        return page

    def finish(self) -> None:
        """Print those that are still under way, as they stand."""
        for exchange in self._awaited.values():
            self._print(exchange)

    def _take(self, exchange: Exchange) -> None:
        is_open = exchange.pending or any(each.pending for each in exchange.then)
        if is_open and len(self._awaited) < MAX_AWAITED:
            self._awaited[exchange.seq] = exchange
        else:
            self._print(exchange)

    def _print(self, exchange: Exchange) -> None:
        out, job, words = self._out, self._job, self._out.words
        out.event("exchange", exchange, job_id=job.id, emulator=job.label)
        answer = exchange.reply or exchange.fault or "–"
        if exchange.error:
            answer = words.problem(exchange.error)
        elif exchange.left or exchange.pending:
            answer = words.text("emulator.left" if exchange.left else "emulator.pending")
        start = f"{job.label}  #{exchange.seq}  {exchange.peer}"
        line = f"{start}  {exchange.request}  →  {answer}  ({exchange.ms:.1f} ms)"
        out.line(line, "bad" if exchange.error else None)
        if exchange.nearest:
            miss, why = exchange.nearest, words.problem(exchange.nearest.why)
            said = words.text("emulator.nearest", rule=miss.rule, route=miss.route, why=why)
            out.line(f"    {said}", "faint")
        for outcome in exchange.then:
            result = self._result(outcome)
            out.line(f"    then  {outcome.sent}{result}", "bad" if outcome.error else "faint")

    def _result(self, outcome: Outcome) -> str:
        if outcome.pending:
            return f"  →  {self._out.words.text('emulator.pending')}"
        if outcome.error:
            return f"  →  {self._out.words.problem(outcome.error)}"
        return f"  →  {outcome.status}" if outcome.status else ""
