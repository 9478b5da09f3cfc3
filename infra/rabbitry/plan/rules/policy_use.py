"""Rules about policies that the broker would not apply."""

from collections import defaultdict
from collections.abc import Iterator

from rabbitry.plan.rules.findings import Finding
from rabbitry.plan.rules.holdings import Holdings, about
from rabbitry.plan.topology.objects import Body, Key
from rabbitry.plan.topology.policies import APPLY_TO, UNSUPPORTED_KEYS, fits, is_aimed_at, type_of
from rabbitry.progress import some_of

_POLICY_KINDS = ("policy", "operator_policy")
_ONLY_FOR_EXCHANGES = {"alternate-exchange", "shards-per-node", "routing-key"}
_ALSO_FOR_EXCHANGES = {"federation-upstream", "federation-upstream-set"}
_MATCHES_ALL = ("", ".*", "^.*", "^.*$", ".*$", ".", ".+", "^")


def _keys_for(policy: Body, object_type: str) -> set[str]:
    keys = set(policy["definition"])
    if object_type == "exchange":
        return keys & (_ONLY_FOR_EXCHANGES | _ALSO_FOR_EXCHANGES)
    return keys - _ONLY_FOR_EXCHANGES


def shadowed(holdings: Holdings) -> Iterator[Finding]:
    """A narrower policy that restates every key of a wider one is an override, and is meant."""
    for kind in _POLICY_KINDS:
        holdings.require(kind)
        winners, losses = set(), defaultdict(list)
        for key in holdings.matches[kind]:
            object_type = type_of(key, holdings.topology.objects[key])
            for rank, policy in enumerate(ranked := holdings.fitting(kind, key)):
                if not (keys := _keys_for(policy, object_type)):
                    continue
                name, winner = Key(kind, key.vhost, policy["name"]), ranked[0]
                if rank == 0:
                    winners.add(name)
                else:
                    is_tie = winner["priority"] == policy["priority"]
                    is_harmful = is_tie or not keys <= winner["definition"].keys()
                    losses[name].append((key.name, winner["name"], is_harmful))
        for name, lost in losses.items():
            if lost := [each for each in lost if each[2] or name not in winners]:
                by = some_of(list(dict.fromkeys(each[1] for each in lost)), 3)
                yield about(name, f"by {by} on {some_of([each[0] for each in lost], 3)}")
        yield from _shadowed_whatever_the_name(holdings.own(kind), winners | losses.keys())


def _shadowed_whatever_the_name(policies: dict[Key, Body], judged: set[Key]) -> Iterator[Finding]:
    """For policies whose queues are declared at run time."""
    by_pattern = defaultdict(list)
    for key, policy in policies.items():
        pattern = policy["pattern"]
        by_pattern[key.vhost, "" if pattern in _MATCHES_ALL else pattern].append(policy)
    for key, policy in policies.items():
        types = [each for each in APPLY_TO if fits(policy, each) and _keys_for(policy, each)]
        if key in judged or not types:
            continue
        for other in by_pattern[key.vhost, ""] + by_pattern[key.vhost, policy["pattern"]]:
            is_stronger = other is not policy and other["priority"] >= policy["priority"]
            if is_stronger and all(fits(other, each) for each in types):
                yield about(key, f"by {other['name']} on every name that it matches")
                break


def skipped(holdings: Holdings) -> Iterator[Finding]:
    """A policy with only the keys of one type is meant for that type, if it has such a queue."""
    for kind in _POLICY_KINDS:
        holdings.require(kind)
        queues: dict[Key, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for key, matched in holdings.matches[kind].items():
            queue_type = type_of(key, holdings.topology.objects[key])
            for policy in matched if key.kind == "queue" else ():
                if is_aimed_at(policy, queue_type):
                    queues[Key(kind, key.vhost, policy["name"])][queue_type].append(key.name)
        for key, policy in holdings.own(kind).items():
            aimed = [each for each in APPLY_TO if each != "exchange" and is_aimed_at(policy, each)]
            types = queues[key] or {each: [] for each in aimed}
            applies = any(fits(policy, each) for each in types)
            for queue_type, found in types.items():
                keys = _keys_for(policy, queue_type)
                lacking = keys & UNSUPPORTED_KEYS.get(queue_type, set())
                if lacking and (not applies or (found and keys != lacking)):
                    which = f": {some_of(found, 3)}" if found else ""
                    lacks = f"{queue_type} queues lack {', '.join(sorted(lacking))}"
                    yield about(key, lacks + which)
                    break
