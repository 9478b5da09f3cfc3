"""Turning mirrored classic queues into quorum queues, for versions without mirroring."""

from rabbitry.plan.importing.conf import leader_locator
from rabbitry.plan.importing.draft import Draft
from rabbitry.plan.rules.holdings import Holdings
from rabbitry.plan.topology.objects import Body, Key, Topology, vhost_key
from rabbitry.plan.topology.policies import MIRROR_KEYS

_POLICY_KINDS = ("policy", "operator_policy")
_CLASSIC_TUNING = ("queue-mode", "queue-version")
_HARMLESS: dict[str, Body] = {
    "policy": {"queue-leader-locator": "balanced"},
    "operator_policy": {"target-group-size": 3},
}


def _mirrors(definition: Body) -> bool:
    return not MIRROR_KEYS.isdisjoint(definition)


def replace_with_quorum(draft: Draft, topology: Topology) -> None:
    mirroring = {
        key: policy
        for kind in _POLICY_KINDS
        for key, policy in topology.of(kind)
        if _mirrors(policy["definition"])
    }
    if not mirroring:
        return
    holdings = Holdings(topology, "ha", None, ())
    winners = [
        (key, policy)
        for kind in _POLICY_KINDS
        for key in sorted(holdings.matches[kind])
        for policy in holdings.fitting(kind, key)[:1]
    ]
    for key in dict.fromkeys(key for key, policy in winners if _mirrors(policy["definition"])):
        if key.kind == "queue" and topology.objects[key]["type"] == "classic":
            _convert_queue(draft, key, topology.objects[key])
    weakest: dict[tuple[str, str], int] = {}
    for kind in _POLICY_KINDS:
        for key, policy in topology.of(kind):
            if _for_quorum(policy["definition"], ""):
                priority: int = policy["priority"]
                weakest[kind, key.vhost] = min(priority, weakest.get((kind, key.vhost), priority))
    for key, policy in mirroring.items():
        priority = policy["priority"]
        hides_another = weakest.get((key.kind, key.vhost), priority) < priority
        _convert_policy(draft, topology, key, hides_another)
    vhosts = {key.vhost for key in mirroring}
    for vhost in sorted(vhosts):
        topology.objects[vhost_key(vhost)]["default_queue_type"] = "quorum"
        draft.to_do(
            f"vhost {vhost}",
            "queues declared without a type are now quorum queues; clients must name the type "
            "of those that stay classic, and pass no classic arguments for the others",
        )


def _convert_queue(draft: Draft, key: Key, queue: Body) -> None:
    if queue["auto_delete"] or not queue["durable"] or "x-max-priority" in queue["arguments"]:
        why = "a quorum queue is durable, is never auto-deleted and takes no x-max-priority"
        draft.left_out(f"the mirroring of {key}", why)
        return
    queue["type"], queue["arguments"] = "quorum", _for_quorum(queue["arguments"], "x-")
    draft.translated(str(key), "mirrored, and now a quorum queue")


def _convert_policy(draft: Draft, topology: Topology, key: Key, hides_another: bool) -> None:
    policy = topology.objects[key]
    definition = _for_quorum(policy["definition"], "")
    if definition or hides_another:
        # An empty policy is refused, and without this one a weaker one would start to apply.
        policy["definition"] = definition or _HARMLESS[key.kind]
        if policy["apply-to"] == "classic_queues":
            policy["apply-to"] = "queues"
        draft.translated(str(key), "kept without its keys for mirrored queues")
    else:
        del topology.objects[key]
        draft.translated(str(key), "removed, since quorum queues replicate without a policy")


def _for_quorum(keys: Body, prefix: str) -> Body:
    dropped = {prefix + name for name in (*MIRROR_KEYS, *_CLASSIC_TUNING, "ha-policy")}
    kept = {name: value for name, value in keys.items() if name not in dropped}
    if locator := kept.pop(f"{prefix}queue-master-locator", None):
        kept[f"{prefix}queue-leader-locator"] = leader_locator(str(locator))
    if kept.get(f"{prefix}overflow") == "reject-publish-dlx":
        kept[f"{prefix}overflow"] = "reject-publish"
    return kept
