"""The rules of `check` and `audit` by id, and the key that silences them."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from rabbitry.errors import nearest
from rabbitry.spec.base import OneOrMany

Severity = Literal["info", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")


@dataclass(frozen=True)
class Rule:
    severity: Severity
    """`error` where messages can be lost. Only `audit --fail-on` tells severities apart."""
    problem: str
    reason: str
    fix: str


SHARED_RULES = {
    "naming": Rule(
        "info",
        "a name is off the convention",
        "permissions and ownership follow from names",
        "name exchanges <domain>.v1, keys <domain>.<entity>.<action>, queues <service>.<purpose>",
    ),
    "id-in-name": Rule(
        "warning",
        "a name holds an id or a customer number",
        "the number of objects then grows with the data, and every node holds them all",
        "put the id in the message, and use `partitions` where order by id matters",
    ),
    "many-priorities": Rule(
        "warning",
        "a queue has more than 5 priorities",
        "each priority is a queue of its own inside the broker",
        "use 5 or fewer, or separate queues",
    ),
    "detailed-stats": Rule(
        "warning",
        "detailed statistics are on",
        "the broker keeps rates for each pair of channel and queue, at a cost in memory and CPU",
        "set broker.stats to basic",
    ),
    "unreplicated-queue": Rule(
        "warning",
        "a queue is not replicated, under the profile ha",
        "it is unavailable while its node is down, and lost with that node's disk",
        "make it a quorum queue; `rabbitry migrate` keeps its messages",
    ),
    "transient-queue": Rule(
        "error",
        "a queue is transient, under the profile ha",
        "its messages go when its node restarts or its last consumer leaves",
        "make it durable, without auto_delete; `expires` removes a queue that nobody uses",
    ),
    "unbounded-queue": Rule(
        "warning",
        "a queue has no bound",
        "if its consumers stop, it grows until an alarm blocks every publisher",
        "set max_length, max_bytes or ttl (on a stream, max_bytes or max_age)",
    ),
    "many-header-bindings": Rule(
        "warning",
        "a headers exchange has many bindings",
        "each message is compared with every one of them",
        "route by key through a topic or direct exchange",
    ),
    "wide-fan-out": Rule(
        "warning",
        "one message is copied to many queues",
        "each copy is stored and confirmed, so the slowest queue sets the publisher's pace",
        "narrow the bindings, or let the readers share one stream",
    ),
    "unused-plugin": Rule(
        "info",
        "nothing uses a plugin",
        "it costs boot time and memory",
        "remove it from broker.plugins; a feature that needs a plugin turns it on",
    ),
    "shadowed-policy": Rule(
        "warning",
        "a policy is shadowed",
        "the broker applies one policy to an object, and ignores the others",
        "copy its keys into the policy that wins, or change the patterns or priorities",
    ),
    "skipped-policy": Rule(
        "error",
        "a policy is skipped",
        "one key that a queue's type lacks makes the broker skip the whole policy, in silence",
        "write one policy for each queue type, with the keys of that type",
    ),
    "at-most-once-dead-letter": Rule(
        "warning",
        "dead-lettering is at most once",
        "a message is lost if the queue that it goes to is full or unavailable",
        "use a quorum queue, with dead-letter-strategy at-least-once and overflow reject-publish",
    ),
}

LIVE_RULES = {
    "abandoned-queue": Rule(
        "warning",
        "a queue has no consumer",
        "it holds memory, and collects whatever is routed to it",
        "start its consumer or delete it; `expires` does that for temporary queues",
    ),
    "long-queue": Rule(
        "warning",
        "a queue is long",
        "its consumers are behind, and a long queue is slow to recover and to move",
        "add consumers, or slow the publishers with max_length",
    ),
    "unacked-build-up": Rule(
        "warning",
        "unacknowledged messages build up",
        "no other consumer can take them, and they come back all at once",
        "acknowledge each message when it is done, and lower the prefetch",
    ),
    "auto-ack": Rule(
        "error",
        "a consumer uses auto-ack",
        "the messages on their way to it are lost when it stops",
        "consume with manual acknowledgements",
    ),
    "no-prefetch": Rule(
        "warning",
        "a consumer has no prefetch limit",
        "it is sent all that it can be sent, and other consumers starve",
        "call basic.qos before consuming, or set broker.prefetch",
    ),
    "shared-connection": Rule(
        "warning",
        "a connection both publishes and consumes",
        "when the broker holds back its publishes, its acknowledgements wait too",
        "open one connection to publish and another to consume",
    ),
    "connection-churn": Rule(
        "warning",
        "connections are short-lived",
        "each one costs a handshake, a login and several processes",
        "keep connections open for the life of the program",
    ),
    "channel-churn": Rule(
        "warning",
        "channels are short-lived",
        "each one costs a round trip and several processes",
        "keep one channel for each thread",
    ),
    "no-confirms": Rule(
        "error",
        "a publisher does not use confirms",
        "it never learns of a message that the broker refused or lost",
        "put the channel in confirm mode, and resend what is not confirmed",
    ),
    "growing-queue-count": Rule(
        "warning",
        "queues are made for each customer, session or job",
        "their number grows with the data, and each costs memory when empty",
        "share a fixed set of queues, such as `partitions`",
    ),
    "few-replicas": Rule(
        "error",
        "a queue has too few replicas",
        "one more failure makes it unavailable or loses it",
        "start the nodes that are down, then `rabbitry up` or `rabbitmq-queues grow`",
    ),
    "skewed-leaders": Rule(
        "warning",
        "one node leads most queues",
        "it does their work, and all of them pause when it fails",
        "run `rabbitmq-queues rebalance all`",
    ),
    "outside-file": Rule(
        "info",
        "an object is not in the cluster file",
        "nothing repairs it, and a new cluster would lack it",
        "add it to the file (`rabbitry import` writes the lines), or delete it",
    ),
}

RULES = SHARED_RULES | LIVE_RULES
EVERYWHERE = "*"


def rule_id(text: str) -> str:
    if text not in RULES:
        raise ValueError(f"unknown rule '{text}'{nearest(text, RULES)}")
    return text


def _by_rule(given: Any) -> Any:
    """A list may mix ids and mappings. An id alone silences its rule everywhere."""
    merged: dict[str, Any] = {}
    for item in given if isinstance(given, list) else [given]:
        entries = item if isinstance(item, dict) else {str(item): None}
        merged |= {key: EVERYWHERE if value is None else value for key, value in entries.items()}
    return merged


_Objects = dict[Annotated[str, AfterValidator(rule_id)], OneOrMany[str]]
Silence = Annotated[
    _Objects,
    BeforeValidator(_by_rule, json_schema_input_type=str | _Objects | list[str | _Objects]),
]
