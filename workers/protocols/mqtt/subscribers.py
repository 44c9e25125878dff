"""The worker that subscribes for a load, and counts and times what arrives."""

import asyncio
import gc
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial

from msgspec.structs import replace

from signallab.commands.loads import LoadPlan, SubscribersRun, SubscribersSettle
from signallab.documents.fields import rewritten
from signallab.documents.loads import Subscribers
from signallab.documents.rendering import varying_texts
from signallab.errors import LabError, located
from signallab.experiments.load_checks import publishers_of
from signallab.protocols.mqtt.nodes import Mqtt
from signallab.protocols.mqtt.parts import MqttConfig
from signallab.protocols.mqtt.topics import split_shared
from signallab.results.loads import Delivery
from signallab.wire.link import Emit
from workers.engine.context import ShardContext
from workers.engine.endpoints import packed
from workers.engine.observer import Observer
from workers.protocols.mqtt import stamps
from workers.protocols.mqtt.arrivals import DeliveryTally
from workers.protocols.mqtt.channel import BrokerEndpoint, Subscriber
from workers.runtime import JobContext, unless_set

#: More at once would overflow the queue in which a broker's new connections wait.
_CONNECTING_AT_ONCE = 50
_RECONNECT_S = 0.1
_LOOK_S = 0.05
_LOGIN_FIELDS = ("username", "password", "tls")


async def work(task: SubscribersRun, job: JobContext) -> None:
    """Subscribe, say that the load may begin, and count arrivals until stopped."""
    subscribers = SubscriberPool(task.plan, job)
    with closing(subscribers), located(field=("load", "subscribe")):
        await unless_set(job.stopping, "open", subscribers.open())
        if not job.stopping.is_set():
            gc.freeze()  # A full collection would otherwise show as latency.
            job.answer(SubscribersSettle, subscribers.settle)
            job.ready()
            await job.stopping.wait()


class SubscriberPool:
    """All the subscribers of one load. Each reconnects if it loses its connection."""

    def __init__(self, plan: LoadPlan, job: JobContext) -> None:
        assert plan.load.subscribe
        self._asked = asked = plan.load.subscribe
        self._job = job
        publishers = publishers_of(plan.node)
        self._qos = max(each.qos for each in publishers) if asked.qos is None else asked.qos
        self._context = ShardContext(plan, 0, job.options, Observer())
        self._login = packed(_config(asked, publishers, self._context))
        self._is_shared = split_shared(asked.topic)[0] is not None
        receivers = 1 if self._is_shared else asked.clients
        self._arrivals = DeliveryTally(
            plan.token, receivers, stamps.clock(cluster=plan.load.cluster)
        )
        self._clients: dict[int, Subscriber] = {}
        self._reconnects = 0
        self._busiest_percent = 0.0

    async def open(self) -> None:
        """Subscribe them all, or raise why one could not."""
        places = iter(range(self._asked.clients))
        joining = [self._join_each(places) for _ in range(_CONNECTING_AT_ONCE)]
        failures = await asyncio.gather(*joining)
        self._job.tasks.start("cpu", self._watch_cpu())
        if failure := next(filter(None, failures), None):
            raise failure

    async def settle(self, command: SubscribersSettle, _: Emit) -> Delivery:
        """Wait until all that was published has come or the broker is silent, and compare."""
        arrivals, silent_since = self._arrivals, time.perf_counter()
        while not arrivals.has_all(command.published):
            before = arrivals.delivered.total()
            await asyncio.sleep(_LOOK_S)
            if arrivals.delivered.total() > before:
                silent_since = time.perf_counter()
            elif time.perf_counter() - silent_since > self._asked.wait_ms / 1000:
                break
        await asyncio.sleep(_LOOK_S)  # Late duplicates may still come.
        delivery = arrivals.compared_with(command.published)
        return replace(delivery, reconnects=self._reconnects, cpu_percent=self._busiest_percent)

    def close(self) -> None:
        for client in self._clients.values():
            client.release()
        self._context.close()

    async def _join_each(self, places: Iterator[int]) -> LabError | None:
        try:
            for place in places:
                await self._join(place)
        except LabError as error:
            return error
        return None

    async def _join(self, place: int) -> None:
        broker = self._context.shared(BrokerEndpoint, self._login)
        client = self._clients[place] = await broker.open(Subscriber, broker.config)
        client.on_message = partial(self._arrivals.take, 0 if self._is_shared else place)
        await client.subscribe(self._asked.topic, self._qos)
        self._job.tasks.start("subscriber", self._rejoin_when_lost(place))

    async def _rejoin_when_lost(self, place: int) -> None:
        await self._clients[place].lost.wait()
        self._reconnects += 1
        while True:
            with suppress(LabError):
                await self._join(place)
                return
            await asyncio.sleep(_RECONNECT_S)

    async def _watch_cpu(self) -> None:
        while True:
            began, used = time.perf_counter(), time.thread_time()
            await asyncio.sleep(0.5)
            share = (time.thread_time() - used) / (time.perf_counter() - began)
            self._busiest_percent = max(self._busiest_percent, round(100 * share, 1))


def _config(asked: Subscribers, publishers: list[Mqtt], context: ShardContext) -> MqttConfig:
    """The first publisher's broker and login, as far as `url` does not replace them."""
    node, plan = publishers[0], context.plan
    varying: set[str | int] = set()
    if plan.is_journey or plan.load.vary:
        texts, scope = varying_texts(node, context.varies), context.scope()
        varying = {text.path[0] for text in texts}
        node = rewritten(node, lambda text: text.value if text in texts else text.filled_in(scope))
    # A version 5 publisher's stamp is a property, which only a version 5 subscriber gets.
    version = max(each.version for each in publishers)
    config = replace(MqttConfig.of(node), client_id="", will=None, version=version)
    needed = {"host", "port", "url", *_LOGIN_FIELDS}
    if asked.url:
        config, needed = replace(config, host="", url=asked.url), set(_LOGIN_FIELDS)
    if "@" in asked.url:
        config, needed = replace(config, username="", password=""), {"tls"}
    if varying & needed:
        raise LabError("mqtt_input.subscribers_need_url", field=("load", "subscribe", "url"))
    return config
