"""From what is wanted, what is live and what was declared before, to what must change."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rabbitry.plan.topology import ledger, logins, names, policies
from rabbitry.plan.topology.objects import KINDS, Body, Key, Topology, ends_of, vhost_key

_FIXED_AT_DECLARATION = ("queue", "exchange")
_CREDENTIAL = ("password", "password_hash", "hashing_algorithm")
_LONGEST_VALUE = 60


def _shown(value: Any) -> str:
    if value is None:
        return "unset"
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _flat(body: Body) -> Body:
    flat: Body = {}
    for key, value in body.items():
        flat |= value if isinstance(value, dict) else {key: value}
    return flat


def _listed(live: Body, wanted: Body, *, with_values: bool = True) -> list[str]:
    keys = [key for key in live | wanted if live.get(key) != wanted.get(key)]
    if not with_values:
        return keys
    return [f"{key} {_shown(live.get(key))} -> {_shown(wanted.get(key))}" for key in keys]


def differences(key: Key, live: Body, wanted: Body) -> list[str]:
    """Without secrets: a parameter's value may hold a URI with a password."""
    if live == wanted:
        return []
    match key.kind:
        case "user":
            password = [] if logins.has_password(live, wanted) else ["password"]
            rest = ({k: v for k, v in b.items() if k not in _CREDENTIAL} for b in (live, wanted))
            return password + _listed(*map(_flat, rest))
        case "vhost":
            return _listed({name: live.get(name) for name in wanted}, wanted)
        case "parameter" | "global_parameter":
            is_plain = key.detail == ("vhost-limits",)
            return _listed(_flat(live), _flat(wanted), with_values=is_plain)
    return _listed(_flat(live), _flat(wanted))


@dataclass
class Plan:
    wanted: Topology
    live: Topology
    declared: set[Key]
    """The ledger."""
    added: list[Key] = field(default_factory=list)
    changed: dict[Key, list[str]] = field(default_factory=dict)
    """In place, with what differs."""
    replaced: dict[Key, list[str]] = field(default_factory=dict)
    """The queues and exchanges that have to be redeclared."""
    removed: list[Key] = field(default_factory=list)

    @classmethod
    def between(cls, wanted: Topology, live: Topology) -> "Plan":
        plan = cls(wanted, live, ledger.read(live))
        for key, body in wanted.objects.items():
            if key not in live.objects:
                plan.added.append(key)
            elif found := differences(key, live.objects[key], body):
                (plan.replaced if key.kind in _FIXED_AT_DECLARATION else plan.changed)[key] = found
        unwanted = (plan.declared - wanted.objects.keys()) & live.objects.keys()
        plan.removed = sorted(unwanted, key=lambda key: (KINDS.index(key.kind), key))
        return plan

    @cached_property
    def outcome(self) -> Topology:
        """What the broker holds afterwards."""
        gone = set(self.removed)

        def stays(key: Key) -> bool:
            needs = [key, vhost_key(key.vhost)]
            if key.kind == "binding":
                needs += ends_of(key)
            elif key.kind in ("permission", "topic_permission"):
                needs.append(Key("user", "", key.name))
            return gone.isdisjoint(needs)

        kept = {key: body for key, body in self.live.objects.items() if stays(key)}
        return Topology(kept | self.wanted.objects)

    @cached_property
    def retuned(self) -> dict[Key, tuple[Body, Body]]:
        """The queues and exchanges that stay and get other policy keys, before and after."""
        touched = (*self.added, *self.changed, *self.removed)
        if not any(key.kind in ("policy", "operator_policy") for key in touched):
            return {}
        before, after = policies.Effective(self.live), policies.Effective(self.outcome)
        found = {}
        for key, body in self.live.objects.items():
            stays = key in self.outcome.objects and key not in self.replaced
            if key.kind in _FIXED_AT_DECLARATION and stays:
                kind = policies.type_of(key, body)
                old, new = before.definition(key, kind), after.definition(key, kind)
                if old != new:
                    found[key] = (old, new)
        return found

    @cached_property
    def unfinished_moves(self) -> dict[Key, Key]:
        """The holding queue that an interrupted `migrate` left, by the queue that it serves."""
        return {
            key._replace(name=body["arguments"][names.MOVING_FOR]): key
            for key, body in self.live.of("queue")
            if key.name.startswith(names.MOVING) and names.MOVING_FOR in body["arguments"]
        }

    @property
    def is_destructive(self) -> bool:
        return bool(self.replaced) or not all(map(is_generated_policy, self.removed))

    def lines(self) -> list[str]:
        """What the file names comes before what rabbitry adds, and losses before gains."""
        entries = [
            *((key, f"- {key}") for key in self.removed),
            *((k, f"~ {k} is redeclared: {', '.join(why)}") for k, why in self.replaced.items()),
            *((key, f"~ {key}: {', '.join(why)}") for key, why in self.changed.items()),
            *((k, f"~ {k}: {', '.join(_listed(*both))}") for k, both in self.retuned.items()),
            *((k, f"~ {k}: its interrupted migration is finished") for k in self.unfinished_moves),
            *((key, f"+ {key}") for key in self.added),
        ]
        entries.sort(key=lambda entry: any(map(_is_own, (entry[0].name, *entry[0].detail[:1]))))
        if not entries and self.declared != self.wanted.objects.keys():
            return [f"~ {ledger.KEY}: it records the objects of the file, which exist already"]
        return [line for _, line in entries]


def _is_own(name: str) -> bool:
    return name.startswith(names.OWN)


def is_generated_policy(key: Key) -> bool:
    return key.kind == "policy" and _is_own(key.name)
