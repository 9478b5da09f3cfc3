"""The keys and values that the broker takes in policies, arguments and parameters."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rabbitry.plan.topology.policies import MIRROR_KEYS


@dataclass(frozen=True)
class Values:
    description: str
    accepts: Callable[[Any], object]


def _one_of(*choices: object) -> Values:
    return Values(f"one of {', '.join(map(str, choices))}", lambda value: value in choices)


def _from(lowest: int, highest: int = 2**63 - 1) -> Values:
    most = f" to {highest}" if highest < 2**63 - 1 else ""
    return Values(
        f"a whole number from {lowest}{most}", lambda n: type(n) is int and lowest <= n <= highest
    )


ANY = Values("anything", lambda _: True)
COUNT = _from(0)
_TEXT = Values("text", lambda value: isinstance(value, str))
_AGE = Values("an age like 7D or 12h", lambda age: re.fullmatch("[1-9][0-9]*[YMDhms]", str(age)))

_QUEUE_KEYS = {
    "consumer-timeout": COUNT,
    "dead-letter-exchange": _TEXT,
    "dead-letter-routing-key": _TEXT,
    "dead-letter-strategy": _one_of("at-most-once", "at-least-once"),
    "delivery-limit": _from(-1),
    "expires": _from(1),
    "initial-cluster-size": COUNT,
    "max-age": _AGE,
    "max-in-memory-bytes": COUNT,
    "max-in-memory-length": COUNT,
    "max-length": COUNT,
    "max-length-bytes": COUNT,
    "message-ttl": COUNT,
    "overflow": _one_of("drop-head", "reject-publish", "reject-publish-dlx"),
    "queue-leader-locator": _one_of("client-local", "balanced", "random", "least-leaders"),
    "queue-master-locator": _one_of("client-local", "min-masters", "random"),
    "queue-mode": _one_of("default", "lazy"),
    "queue-version": _one_of(1, 2),
    "stream-filter-size-bytes": _from(16, 255),
    "stream-max-segment-size-bytes": COUNT,
}
POLICY_KEYS = (
    _QUEUE_KEYS
    | dict.fromkeys(MIRROR_KEYS, ANY)
    | {
        "alternate-exchange": _TEXT,
        "federation-upstream": _TEXT,
        "federation-upstream-pattern": _TEXT,
        "federation-upstream-set": _TEXT,
        "ha-mode": _one_of("all", "exactly", "nodes"),
        "routing-key": _TEXT,
        "shards-per-node": COUNT,
        "target-group-size": _from(1),
    }
)
OPERATOR_POLICY_KEYS = {
    key: values
    for key, values in POLICY_KEYS.items()
    if key.startswith(("max-length", "max-in-memory", "ha-"))
    or key in ("expires", "message-ttl", "delivery-limit", "queue-version", "overflow")
    or key == "target-group-size"
}
ARGUMENTS = {f"x-{key}": values for key, values in _QUEUE_KEYS.items()} | {
    "x-max-priority": _from(0, 255),
    "x-quorum-initial-group-size": _from(1),
    "x-single-active-consumer": _one_of(True, False),
}
"""The broker keeps any others without looking at them."""
LIMITS = {
    "user": dict.fromkeys(("max-connections", "max-channels"), _from(-1)),
    "vhost-limits": dict.fromkeys(("max-connections", "max-queues"), _from(-1)),
}

_ACK_MODE = _one_of("on-confirm", "on-publish", "no-ack")
_URIS = Values(
    "an amqp:// or amqps:// URI, or a list of them",
    lambda uris: all(
        isinstance(uri, str) and re.match("amqps?://", uri)
        for uri in (uris if isinstance(uris, list) and uris else [uris])
    ),
)
_SHOVEL_END_KEYS = ("protocol", "queue", "queue-args", "exchange", "exchange-key", "address")
PARAMETER_KEYS = {
    "shovel": {
        **{f"{end}-{key}": ANY for end in ("src", "dest") for key in _SHOVEL_END_KEYS},
        **dict.fromkeys(("src-predeclared", "dest-predeclared", "src-consumer-args"), ANY),
        **dict.fromkeys(("src-delete-after", "delete-after", "src-consumer-name"), ANY),
        **dict.fromkeys(("dest-add-forward-headers", "add-forward-headers"), ANY),
        **dict.fromkeys(("dest-publish-properties", "publish-properties"), ANY),
        **dict.fromkeys(("dest-add-timestamp-header", "dest-properties"), ANY),
        **dict.fromkeys(("dest-application-properties", "dest-message-annotations"), ANY),
        **dict.fromkeys(("src-prefetch-count", "prefetch-count", "reconnect-delay"), COUNT),
        **dict.fromkeys(("src-uri", "dest-uri"), _URIS),
        "ack-mode": _ACK_MODE,
    },
    "federation-upstream": {
        **dict.fromkeys(("exchange", "queue", "consumer-tag", "queue-type", "ha-policy"), _TEXT),
        **dict.fromkeys(("prefetch-count", "reconnect-delay", "max-hops"), COUNT),
        **dict.fromkeys(("expires", "message-ttl"), COUNT),
        **dict.fromkeys(("trust-user-id", "bind-nowait"), _one_of(True, False)),
        **dict.fromkeys(("resource-cleanup-mode", "channel-use-mode"), _TEXT),
        "ack-mode": _ACK_MODE,
        "uri": _URIS,
    },
    "vhost-limits": LIMITS["vhost-limits"],
}
