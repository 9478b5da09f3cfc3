"""What the broker would reject or ignore, found before anything is deployed."""

import base64
import binascii
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from rabbitry.errors import Fault, KeyPath, nearest
from rabbitry.plan.topology import logins, policies, vocabulary
from rabbitry.plan.topology.access import HASHING
from rabbitry.plan.topology.messaging import CORE_EXCHANGE_TYPES, type_of_queue
from rabbitry.plan.topology.objects import (
    BUILT_IN_EXCHANGES,
    Body,
    Key,
    Topology,
    ends_of,
    vhost_key,
)
from rabbitry.plan.topology.plugins import EXCHANGE_PLUGINS
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.messaging import ApplyTo, Queue, QueueType
from rabbitry.spec.names import OPERATOR_USERNAME, checked_name, compiled
from rabbitry.spec.versions import Version

_NO_MIRRORING = (
    "RabbitMQ 4 has no mirrored queues; while still on 3.13, give them `type: quorum`, move each "
    "with `rabbitry migrate VHOST/QUEUE`, and remove this"
)
_LACKING = {
    "classic": ("delivery_limit",),
    "quorum": ("priorities", "auto_delete"),
    "stream": (
        *("priorities", "auto_delete", "single_active_consumer", "retry", "expires"),
        *("max_length", "overflow", "delivery_limit", "dead_letter", "federate"),
    ),
}
_MOST_HINTS = 20
"""A hint compares a name with all others, which takes long among thousands."""


def faults(spec: ClusterSpec, version: Version, topology: Topology) -> list[Fault]:
    found = [*topology.faults, *_file_faults(spec, version)]
    blamed = {fault.path[:length] for fault in found for length in (4, 5)}
    checker = _Checker(spec, version, topology)
    for key, body in topology.objects.items():
        if (origin := topology.origins[key]) and (origin[0] != "vhosts" or origin not in blamed):
            subject = (
                f"{spec.definitions[int(origin[1])].file}: {key}: "
                if origin[0] == "definitions"
                else ""
            )
            found += [Fault(origin, subject + text) for text in checker.problems(key, body)]
    return list(dict.fromkeys(found))


def _file_faults(spec: ClusterSpec, version: Version) -> Iterator[Fault]:
    if spec.mirrored and not version.has_mirroring:
        yield Fault(("mirrored",), _NO_MIRRORING)
    accounts = spec.accounts()
    for vhost_name, vhost in spec.vhosts.items():
        place: KeyPath = ("vhosts", vhost_name)
        if vhost.queue_type not in (None, "classic") and not version.has_default_queue_type:
            yield Fault((*place, "queue_type"), "a default queue type needs RabbitMQ 3.11")
        usual = vhost.queue_type or ("classic" if spec.mirrored else spec.queue_type)
        for name, queue in vhost.queues.items():
            for key, text in _queue_problems(queue, type_of_queue(queue, usual), version):
                yield Fault((*place, "queues", name, key), text)
        for name, exchange in vhost.exchanges.items():
            if exchange.shards and exchange.type != "modulus-hash":
                yield Fault((*place, "exchanges", name, "shards"), "needs `type: modulus-hash`")
        for name, service in vhost.services.items():
            if name in spec.users:
                yield Fault((*place, "services", name), "a user has this name too")
            elif service.password not in (None, accounts[name]):
                yield Fault((*place, "services", name), "has another password in another vhost")


def _queue_problems(queue: Queue, kind: str, version: Version) -> Iterator[tuple[str, str]]:
    for key in _LACKING.get(kind, ()):
        if (value := getattr(queue, key)) or type(value) is int:
            yield key, f"{kind} queues do not have this"
    if kind == "quorum" and queue.overflow == "reject-publish-dlx":
        yield "overflow", "quorum queues take reject-publish or drop-head"
    if queue.retry and (queue.dead_letter or "x-dead-letter-exchange" in queue.arguments):
        yield "retry", "retries use the queue's dead-lettering, so it can have no other"
    if queue.retry and not version.has_last_death_headers:
        yield "retry", "needs RabbitMQ 3.13"
    if queue.consumer_timeout and not version.has_queue_consumer_timeout:
        yield "consumer_timeout", "a queue's own timeout needs RabbitMQ 3.12"


def _against(known: Mapping[str, vocabulary.Values], given: Any, noun: str) -> Iterator[str]:
    """Values stay out of the messages: some are URIs with passwords."""
    if not isinstance(given, dict):
        yield f"needs a mapping of {noun}s to values"
        return
    for key, value in given.items():
        if key not in known:
            yield f"unknown {noun} {key}{nearest(key, known)}"
        elif not known[key].accepts(value):
            yield f"{key} needs {known[key].description}"


class _Checker:
    def __init__(self, spec: ClusterSpec, version: Version, topology: Topology) -> None:
        self.spec, self.version, self.topology = spec, version, topology
        self.hints = 0

    def problems(self, key: Key, body: Body) -> Iterator[str]:
        try:
            checked_name(key.name)
            if "pattern" in body:
                compiled(body["pattern"])
        except ValueError as error:
            yield str(error)
        if key.vhost or "vhost" in body:
            yield from self._missing(vhost_key(key.vhost))
        match key.kind:
            case "user":
                yield from self._user(body)
            case "permission" | "topic_permission" if key.name != OPERATOR_USERNAME:
                yield from self._missing(Key("user", "", key.name))
            case "exchange":
                yield from self._exchange(key, body)
            case "queue":
                yield from self._queue(key, body)
            case "binding":
                yield from self._binding(key)
            case "policy" | "operator_policy":
                yield from self._policy(key, body)
            case "parameter":
                yield from self._parameter(key, body["value"])

    def _missing(self, key: Key) -> Iterator[str]:
        is_built_in = key.kind == "exchange" and key.name in BUILT_IN_EXCHANGES
        if key not in self.topology.objects and not is_built_in:
            self.hints += 1
            others = self.topology.of(key.kind) if self.hints <= _MOST_HINTS else ()
            near = [
                other.name
                for other, _ in others
                if other not in self.topology.helpers
                and (key.kind == "vhost" or other.vhost == key.vhost)
            ]
            yield f"no {key.kind} {key.name} is declared{nearest(key.name, near)}"

    def _user(self, body: Body) -> Iterator[str]:
        yield from _against(vocabulary.LIMITS["user"], body["limits"], "limit")
        if "password_hash" in body:
            if body["hashing_algorithm"].removeprefix(HASHING) not in logins.ALGORITHMS:
                yield f"unknown hashing_algorithm {body['hashing_algorithm']}"
            try:
                base64.b64decode(body["password_hash"], validate=True)
            except (binascii.Error, ValueError):
                yield "password_hash is not base64, as in RabbitMQ's exports"

    def _exchange(self, key: Key, body: Body) -> Iterator[str]:
        known, kind = [*CORE_EXCHANGE_TYPES, *EXCHANGE_PLUGINS, "x-local-random"], body["type"]
        stem = kind.removeprefix("x-").replace("-", "_")
        if kind not in known and f"rabbitmq_{stem}_exchange" not in self.spec.broker.plugins:
            yield f"unknown exchange type {kind}{nearest(kind, known)}"
        if alternate := self.topology.settings.get(key, {}).get("alternate-exchange"):
            yield from self._missing(key._replace(name=alternate))

    def _queue(self, key: Key, body: Body) -> Iterator[str]:
        kind, arguments = body["type"], body["arguments"]
        if kind not in get_args(QueueType):
            yield f"unknown queue type {kind}{nearest(kind, get_args(QueueType))}"
            return
        if kind != "classic" and (body["auto_delete"] or not body["durable"]):
            yield f"a {kind} queue is always durable, and never auto-delete"
        checked = {
            name: value for name, value in arguments.items() if name in vocabulary.ARGUMENTS
        }
        yield from _against(vocabulary.ARGUMENTS, checked, "argument")
        for name in checked:
            is_priority = name == "x-max-priority" and kind != "classic"
            if is_priority or name.removeprefix("x-") in policies.UNSUPPORTED_KEYS[kind]:
                yield f"{kind} queues do not take the argument {name}"
        if "x-dead-letter-routing-key" in arguments and "x-dead-letter-exchange" not in arguments:
            yield "x-dead-letter-routing-key needs x-dead-letter-exchange"
        if exchange := self.topology.settings.get(key, {}).get("dead-letter-exchange"):
            yield from self._missing(Key("exchange", key.vhost, exchange))

    def _binding(self, key: Key) -> Iterator[str]:
        source, destination = ends_of(key)
        if destination.kind not in ("queue", "exchange"):
            yield "destination_type needs queue or exchange"
            return
        yield from self._missing(source)
        yield from self._missing(destination)
        kind = self.topology.objects.get(source, {}).get("type")
        if kind == "x-consistent-hash" and not key.detail[2].isdecimal():
            yield "the key of a binding from a consistent-hash exchange is a weight, such as 1"
        match = self.topology.objects[key]["arguments"].get("x-match", "all")
        if kind == "headers" and match not in ("all", "any", "all-with-x", "any-with-x"):
            yield "x-match needs one of all, any, all-with-x, any-with-x"

    def _policy(self, key: Key, body: Body) -> Iterator[str]:
        is_operator = key.kind == "operator_policy"
        known = vocabulary.OPERATOR_POLICY_KEYS if is_operator else vocabulary.POLICY_KEYS
        keys, aim = body["definition"], body["apply-to"]
        yield from _against(known, keys, f"{key.kind.replace('_', ' ')} key")
        if not keys:
            yield "a policy needs at least one key"
        if aim not in get_args(ApplyTo):
            yield f"unknown apply-to {aim}{nearest(aim, get_args(ApplyTo))}"
        elif (
            aim not in ("all", "queues", "exchanges")
            and not self.version.has_policies_by_queue_type
        ):
            yield f"a policy for {aim} alone needs RabbitMQ 3.12"
        if (
            mirroring := sorted(policies.MIRROR_KEYS & keys.keys())
        ) and not self.version.has_mirroring:
            yield f"{mirroring[0]}: {_NO_MIRRORING}"
        if "consumer-timeout" in keys and not self.version.has_queue_consumer_timeout:
            yield "consumer-timeout needs RabbitMQ 3.12"
        if keys.get("delivery-limit") == -1 and not self.version.has_default_delivery_limit:
            yield "delivery-limit -1 needs RabbitMQ 4.0; before that, no limit is the default"

    def _parameter(self, key: Key, value: Any) -> Iterator[str]:
        (component,) = key.detail
        if component not in vocabulary.PARAMETER_KEYS:
            return
        problems = list(_against(vocabulary.PARAMETER_KEYS[component], value, "key"))
        yield from problems
        if problems:
            return
        if component == "federation-upstream" and "uri" not in value:
            yield "needs a uri"
        sources = {"src-queue", "src-exchange", "src-address"} & value.keys()
        if component == "shovel" and len(sources) != 1:
            yield "needs one of src-queue, src-exchange and src-address"
        if (most := value.get("max-queues", -1)) >= 0:
            needed = sum(queue.vhost == key.vhost for queue, _ in self.topology.of("queue"))
            if needed > most:
                yield f"allows {most} queues, but with rabbitry's own the vhost has {needed}"
