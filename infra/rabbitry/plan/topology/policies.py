"""Which policy the broker applies, and the policies that make several apply at once.

The broker applies one policy to a queue. So beside the user's own, rabbitry declares three layers
in which the keys are already combined: defaults below all, then defaults with each of the user's
policies, then those with the settings of named queues on top.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from rabbitry.plan.topology import names
from rabbitry.plan.topology.objects import Body, Key, Topology
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.names import compiled
from rabbitry.spec.versions import Version

APPLY_TO = {
    "classic": "classic_queues",
    "quorum": "quorum_queues",
    "stream": "streams",
    "exchange": "exchanges",
}
MIRROR_KEYS = frozenset(
    (
        "ha-mode",
        "ha-params",
        "ha-sync-mode",
        "ha-sync-batch-size",
        "ha-promote-on-shutdown",
        "ha-promote-on-failure",
    )
)
_STREAM_KEYS = {"max-age", "stream-max-segment-size-bytes", "initial-cluster-size"}
_CLASSIC_KEYS = {"queue-mode", "queue-master-locator", *MIRROR_KEYS}
_QUORUM_KEYS = {
    "delivery-limit",
    "dead-letter-strategy",
    "target-group-size",
    "max-in-memory-length",
    "max-in-memory-bytes",
}
_NOT_FOR_STREAMS = {
    "expires",
    "message-ttl",
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "max-length",
    "overflow",
}
UNSUPPORTED_KEYS = {
    "classic": _QUORUM_KEYS | _STREAM_KEYS,
    "quorum": _CLASSIC_KEYS | _STREAM_KEYS,
    "stream": _CLASSIC_KEYS | _QUORUM_KEYS | _NOT_FOR_STREAMS,
    "exchange": set(),
}
"""One such key makes the broker skip the whole policy for that type."""

_LOWEST_COMBINED_PRIORITY = 100
_NEVER = re.compile(b"(?!)")


def type_of(key: Key, body: Body) -> str:
    return "exchange" if key.kind == "exchange" else str(body["type"])


def is_aimed_at(policy: Body, kind: str) -> bool:
    wide = ("all",) if kind == "exchange" else ("all", "queues")
    return policy["apply-to"] in (*wide, APPLY_TO.get(kind))


def fits(policy: Body, kind: str) -> bool:
    unsupported = UNSUPPORTED_KEYS.get(kind, set())
    return is_aimed_at(policy, kind) and unsupported.isdisjoint(policy["definition"])


@lru_cache(maxsize=4096)
def regex(pattern: str) -> re.Pattern[bytes]:
    try:
        return compiled(pattern)
    except ValueError:
        return _NEVER


class Matcher:
    """Chooses among the policies, or the operator policies, of a topology as the broker does."""

    def __init__(self, policies: Iterable[tuple[Key, Body]]) -> None:
        self._ranked: dict[tuple[str, str], list[Body]] = defaultdict(list)
        for key, body in sorted(policies, key=lambda each: (-each[1]["priority"], each[0])):
            for kind in APPLY_TO:
                if fits(body, kind):
                    self._ranked[key.vhost, kind].append(body)

    def ranked(self, vhost: str, kind: str) -> list[Body]:
        """Those that can apply to this type, the strongest first."""
        return self._ranked.get((vhost, kind), [])

    def policy(self, key: Key, kind: str) -> Body | None:
        name = key.name.encode()
        candidates = self.ranked(key.vhost, kind)
        return next((each for each in candidates if regex(each["pattern"]).search(name)), None)

    def definition(self, key: Key, kind: str) -> Body:
        policy = self.policy(key, kind)
        return dict(policy["definition"]) if policy else {}


class Effective:
    """A queue's policy with the operator policy merged in, as the management API reports it."""

    def __init__(self, topology: Topology) -> None:
        self.policies = Matcher(topology.of("policy"))
        self.operator_policies = Matcher(topology.of("operator_policy"))

    def definition(self, key: Key, kind: str) -> Body:
        merged = self.policies.definition(key, kind)
        for name, cap in self.operator_policies.definition(key, kind).items():
            own = merged.get(name, cap)
            if isinstance(own, int) and isinstance(cap, int):
                is_largest = name == "target-group-size" or min(own, cap) < 0
                merged[name] = max(own, cap) if is_largest else min(own, cap)
            else:
                merged[name] = cap
        return merged


def defaults(spec: ClusterSpec, version: Version) -> dict[str, Body]:
    """By type. Each holds a key that the other types skip, for brokers that cannot aim by type."""
    replicas = min(3, spec.node_count)
    classic: Body = {}
    if spec.lazy_queues and version.has_lazy_mode:
        classic["queue-mode"] = "lazy"
    if spec.mirrored:
        classic |= {"ha-mode": "exactly", "ha-params": replicas, "ha-sync-mode": "automatic"}
    return {
        "quorum": {
            "dead-letter-exchange": names.DEAD,
            "dead-letter-strategy": "at-least-once",
            "overflow": "reject-publish",
        },
        "classic": classic,
        "stream": {"initial-cluster-size": replicas} if spec.node_count > replicas else {},
        "exchange": {},
    }


def _combined(*layers: Body) -> Body:
    merged = {key: value for layer in layers for key, value in layer.items()}
    if merged.get("dead-letter-strategy") and merged.get("overflow") != "reject-publish":
        merged["dead-letter-strategy"] = "at-most-once"
    return {key: value for key, value in sorted(merged.items()) if value is not None}


def add_combined(topology: Topology, spec: ClusterSpec, version: Version) -> None:
    base = defaults(spec, version)
    theirs = Matcher(topology.of("policy"))
    priorities: dict[str, list[int]] = defaultdict(list)
    for key, body in topology.of("policy"):
        priorities[key.vhost].append(body["priority"])
    groups = _groups(topology, theirs, base)

    def add(vhost: str, kind: str, name: str, pattern: str, keys: Body, priority: int) -> None:
        can_aim = version.has_policies_by_queue_type or kind == "exchange"
        body = {
            "vhost": vhost,
            "name": f"{names.OWN}{kind}{name}",
            "pattern": pattern,
            "apply-to": APPLY_TO[kind] if can_aim else "queues",
            "priority": priority,
            "definition": keys,
        }
        topology.add("policy", body)

    for vhost in [key.name for key, _ in topology.of("vhost")]:
        given = priorities[vhost]
        above = max([_LOWEST_COMBINED_PRIORITY, *(priority + 1 for priority in given)])
        for kind, keys in base.items():
            if keys:
                add(vhost, kind, "", ".*", keys, min([0, *given]) - 1)
                for rank, policy in enumerate(reversed(theirs.ranked(vhost, kind))):
                    both = _combined(keys, policy["definition"])
                    add(vhost, kind, f"+{policy['name']}", policy["pattern"], both, above + rank)
        top = above + max(len(given), _LOWEST_COMBINED_PRIORITY)
        for (kind, text), members in groups[vhost].items():
            for pattern in names.exact_patterns(members):
                # A new name for any change: a queue has its new policy before it loses the old.
                name = f".{names.digest(pattern + text, 10)}"
                add(vhost, kind, name, pattern, json.loads(text), top)


def _groups(
    topology: Topology, theirs: Matcher, base: dict[str, Body]
) -> dict[str, dict[tuple[str, str], list[str]]]:
    """By vhost, then by type and definition: the names that need a policy of their own."""
    groups: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for key, own in topology.settings.items():
        kind = type_of(key, topology.objects[key])
        inherited = theirs.definition(key, kind)
        kept = {} if key in topology.helpers else inherited
        wanted = _combined(base[kind], _implied(kind, own, kept), kept, own)
        if "dead-letter-exchange" in own and "dead-letter-routing-key" not in own:
            wanted.pop("dead-letter-routing-key", None)
        if own.get("alternate-exchange") == names.UNROUTABLE and "alternate-exchange" in kept:
            wanted["alternate-exchange"] = kept["alternate-exchange"]
        if wanted != _combined(base[kind], inherited):
            groups[key.vhost][kind, json.dumps(wanted)].append(key.name)
    return groups


def _implied(kind: str, own: Body, inherited: Body) -> Body:
    """A full queue refuses publishers, unless the queue or its policy says otherwise."""
    is_bounded = not {"max-length", "max-length-bytes"}.isdisjoint(own | inherited)
    return {"overflow": "reject-publish"} if kind == "classic" and is_bounded else {}
