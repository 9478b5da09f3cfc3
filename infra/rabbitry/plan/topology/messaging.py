"""From a vhost's exchanges and queues, with their short forms, to broker objects."""

from rabbitry.errors import KeyPath
from rabbitry.plan.topology import names
from rabbitry.plan.topology.objects import (
    Body,
    Key,
    Topology,
    binding_body,
    exchange_body,
    queue_body,
)
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.messaging import Binding, Exchange, Queue
from rabbitry.spec.topology import Vhost
from rabbitry.spec.versions import Version

DEFAULT_DELIVERY_LIMIT = 20
UNROUTABLE_BOUNDS = {"max-length": 100_000, "max-length-bytes": 256 * 1024**2}

CORE_EXCHANGE_TYPES = ("topic", "direct", "fanout", "headers")


def type_of_queue(queue: Queue, default: str) -> str:
    if named := queue.type or queue.arguments.get("x-queue-type"):
        return str(named)
    is_classic = queue.priorities or queue.auto_delete or not queue.durable
    return "classic" if is_classic or "x-max-priority" in queue.arguments else default


def _given(keys: Body) -> Body:
    return {key: value for key, value in keys.items() if value is not None}


def _federation(upstream: str | None) -> Body:
    key = "federation-upstream-set" if upstream == "all" else "federation-upstream"
    return {key: upstream} if upstream else {}


def _queue_settings(queue: Queue, kind: str) -> Body:
    lifetime: Body = {"message-ttl": queue.ttl}
    if kind == "stream" and queue.ttl is not None:
        lifetime = {"max-age": f"{max(1, -(-queue.ttl // 1000))}s"}
    keys = lifetime | {
        "expires": queue.expires,
        "max-length": queue.max_length,
        "max-length-bytes": queue.max_bytes,
        # On a quorum queue a policy's overflow beats the argument, so it must repeat it.
        "overflow": queue.overflow or queue.arguments.get("x-overflow"),
        "delivery-limit": queue.delivery_limit,
        "consumer-timeout": queue.consumer_timeout,
    }
    if queue.dead_letter:
        keys["dead-letter-exchange"] = queue.dead_letter.exchange
        keys["dead-letter-routing-key"] = queue.dead_letter.routing_key
    return _given(keys) | _federation(queue.federate)


def keeping(kind: str, version: Version) -> Body:
    """Settings with which a queue gives a message up only to a consumer."""
    unlimited = kind == "quorum" and version.has_default_delivery_limit
    return {
        "overflow": "reject-publish",
        "dead-letter-exchange": None,
        "dead-letter-strategy": None,
        "delivery-limit": -1 if unlimited else None,
    }


class VhostBuilder:
    def __init__(
        self, topology: Topology, name: str, queue_type: str, spec: ClusterSpec, version: Version
    ) -> None:
        self.topology = topology
        self.vhost = name
        self.queue_type = queue_type
        self.version = version
        self.helper_type = spec.queue_type if queue_type == "classic" else "quorum"

    def add(self, vhost: Vhost) -> None:
        self._add_parking()
        place: KeyPath = ("vhosts", self.vhost)
        for name, exchange in vhost.exchanges.items():
            keeps = (exchange.unroutable or vhost.unroutable) == "keep"
            self._add_exchange(name, exchange, keeps, (*place, "exchanges", name))
        for name, queue in vhost.queues.items():
            self._add_queue(name, queue, (*place, "queues", name))

    def helper_exchange(self, name: str, kind: str, origin: KeyPath = (), **more: object) -> Key:
        key = self.topology.add("exchange", exchange_body(self.vhost, name, kind, **more), origin)
        self.topology.helpers.add(key)
        return key

    def _helper_queue(
        self, name: str, kind: str, settings: Body, origin: KeyPath = (), **more: object
    ) -> Key:
        key = self.topology.add("queue", queue_body(self.vhost, name, kind, **more), origin)
        self.topology.helpers.add(key)
        self.topology.settings[key] = {"overflow": "reject-publish"} | settings
        return key

    def _keeping_queue(self, name: str, kind: str, origin: KeyPath = (), **bounds: int) -> Key:
        return self._helper_queue(name, kind, keeping(kind, self.version) | bounds, origin)

    def _bind(self, source: str, destination: Key, origin: KeyPath = (), key: str = "") -> None:
        self.topology.add("binding", binding_body(source, destination, key), origin)

    def _bind_death(self, source: str, destination: Key, origin: KeyPath, **death: str) -> None:
        headers = {f"x-last-death-{name}": value for name, value in death.items()}
        arguments = {"x-match": "all-with-x"} | headers
        self.topology.add("binding", binding_body(source, destination, "", arguments), origin)

    def _add_bindings(self, bind: dict[str, list[Binding]], to: Key, origin: KeyPath) -> None:
        for source, bindings in bind.items():
            for binding in bindings:
                body = binding_body(source, to, binding.key, binding.headers)
                self.topology.add("binding", body, (*origin, "bind", source))

    def _add_parking(self) -> None:
        """A dead letter tries DEAD, then FIRST_RETRY, and is parked if neither has a place."""
        for name, fallback in ((names.DEAD, names.FIRST_RETRY), (names.FIRST_RETRY, names.PARKED)):
            self.helper_exchange(name, "headers", arguments={"alternate-exchange": fallback})
        self.helper_exchange(names.PARKED, "fanout")
        self._bind(names.PARKED, self._keeping_queue(names.PARKED, self.helper_type))
        if self.version.has_last_death_headers:
            # At-least-once dead-lettering holds on to a message until some queue has taken it.
            nothing = {"max-length": 0, "overflow": "drop-head"}
            last_stop = {"dead-letter-exchange": None, "dead-letter-strategy": None}
            discard = self._helper_queue(names.DISCARD, self.helper_type, nothing | last_stop)
            for reason in ("expired", "maxlen"):
                self._bind_death(names.DEAD, discard, (), reason=reason)

    def _add_exchange(self, name: str, exchange: Exchange, keeps: bool, origin: KeyPath) -> None:
        kind = exchange.type if exchange.type in CORE_EXCHANGE_TYPES else f"x-{exchange.type}"
        flags = exchange.model_dump(include={"durable", "auto_delete", "internal", "arguments"})
        key = self.topology.add("exchange", exchange_body(self.vhost, name, kind, **flags), origin)
        self._add_bindings(exchange.bind, key, origin)
        alternate = exchange.alternate_exchange
        if keeps and not alternate and "alternate-exchange" not in exchange.arguments:
            alternate = self._unroutable()
        settings = {"alternate-exchange": alternate, "shards-per-node": exchange.shards}
        self.topology.settings[key] = _given(settings) | _federation(exchange.federate)
        for delay in dict.fromkeys(exchange.delays):
            entrance, place = names.delayed(name, delay), (*origin, "delays")
            self.helper_exchange(entrance, "fanout", place)
            queue = self._helper_queue(
                names.OWN + entrance,
                self.helper_type,
                {"message-ttl": delay},
                place,
                arguments={"x-dead-letter-exchange": name},
            )
            self._bind(entrance, queue, place)

    def _unroutable(self) -> str:
        if Key("queue", self.vhost, names.UNROUTABLE) not in self.topology.objects:
            self.helper_exchange(names.UNROUTABLE, "fanout")
            queue = self._keeping_queue(
                names.UNROUTABLE, self.helper_type, (), **UNROUTABLE_BOUNDS
            )
            self._bind(names.UNROUTABLE, queue)
        return names.UNROUTABLE

    def _add_queue(self, name: str, queue: Queue, origin: KeyPath) -> None:
        kind = type_of_queue(queue, self.queue_type)
        arguments = {key: v for key, v in queue.arguments.items() if key != "x-queue-type"}
        if queue.priorities:
            arguments["x-max-priority"] = queue.priorities
        if queue.single_active_consumer:
            arguments["x-single-active-consumer"] = True
        settings = _queue_settings(queue, kind)
        flags = {"durable": queue.durable, "auto_delete": queue.auto_delete}
        keys = []
        for each in names.partitions(name, queue.partitions):
            body = queue_body(self.vhost, each, kind, arguments=arguments, **flags)
            keys.append(key := self.topology.add("queue", body, origin))
            self.topology.settings[key] = dict(settings)
            self._add_retries(key, queue, kind, origin)
        entrance = keys[0]
        if queue.partitions:
            entrance = self.helper_exchange(name, "x-consistent-hash", origin, internal=True)
            for number, key in enumerate(keys):
                self.topology.partitions[key] = number
                self._bind(name, key, origin, "1")
        self._add_bindings(queue.bind, entrance, origin)

    def _add_retries(self, work: Key, queue: Queue, kind: str, origin: KeyPath) -> None:
        """The exchange that a message last came back through says how often it has been tried.

        Only rejections are retried. The broker would take the return of a message that ran past
        the delivery limit for a cycle, and keep it in the wait queue for ever.
        """
        limits_deliveries = queue.delivery_limit is not None and not queue.dead_letter
        if not (queue.retry or limits_deliveries) or not self.version.has_last_death_headers:
            return
        settings = self.topology.settings[work]
        if queue.retry:
            settings["dead-letter-exchange"] = names.DEAD
        if kind == "quorum" and not self.version.has_default_delivery_limit:
            settings.setdefault("delivery-limit", DEFAULT_DELIVERY_LIMIT)
        helper_type = "quorum" if kind == "quorum" else self.helper_type
        parked = self._keeping_queue(names.parked(work.name), helper_type, origin)
        self._bind_death(names.DEAD, parked, origin, queue=work.name, reason="delivery_limit")
        source, rejected = names.FIRST_RETRY, {"queue": work.name, "reason": "rejected"}
        for attempt, wait in enumerate(queue.retry, start=1):
            way_back = self.helper_exchange(names.returning(attempt), "headers").name
            timer = {"message-ttl": wait, "dead-letter-exchange": way_back}
            name = names.waiting(work.name, attempt)
            waiting = self._helper_queue(name, helper_type, timer, origin)
            self._bind_death(source, waiting, origin, **rejected)
            self._bind_death(way_back, work, origin, queue=name)
            source, rejected = names.DEAD, rejected | {"exchange": way_back}
        self._bind_death(source, parked, origin, **rejected)
