"""What the shared rules look at: the objects of a cluster file, or of a live cluster."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from rabbitry.plan.rules.findings import Finding, Hidden
from rabbitry.plan.topology import names, policies
from rabbitry.plan.topology.objects import Body, Key, Topology
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.profiles import ProfileName
from rabbitry.spec.versions import Version

_LITERAL_START = re.compile(r"\^((?:(?:[\w:/ -]|\\[.-])(?![*?{]))*)[^|]*")


@dataclass
class Holdings:
    topology: Topology
    profile: ProfileName
    stats: str | None
    plugins: Collection[str]
    """Those that the user chose."""
    defaults: Mapping[str, Body] = field(default_factory=dict)
    """By type: the policy keys that lie below all others."""
    config: str | None = None
    """The text of the user's settings, where they are known."""
    hidden: Mapping[str, str] = field(default_factory=dict)
    """The kinds of object that could not be listed, each with the reason."""

    @classmethod
    def of_file(cls, spec: ClusterSpec, version: Version, topology: Topology) -> "Holdings":
        broker = spec.broker
        return cls(
            topology,
            spec.profile,
            broker.conf.get("management.rates_mode", spec.stats),
            broker.plugins,
            policies.defaults(spec, version),
            None if spec.templates else f"{broker.conf} {broker.advanced}",
        )

    def require(self, *kinds: str) -> None:
        for kind in kinds:
            if kind in self.hidden:
                raise Hidden(self.hidden[kind])

    def own(self, kind: str) -> dict[Key, Body]:
        """The user's objects of a kind: not the broker's, or those that rabbitry adds."""
        return self._own[kind]

    @cached_property
    def _own(self) -> dict[str, dict[Key, Body]]:
        own: dict[str, dict[Key, Body]] = defaultdict(dict)
        helpers = self.topology.helpers
        for key, body in self.topology.objects.items():
            is_reserved = not key.name or key.name.startswith(("amq.", names.OWN))
            if key.kind == "binding" or not (is_reserved or key in helpers):
                own[key.kind][key] = body
        return own

    @cached_property
    def settings(self) -> dict[Key, Body]:
        """For each of the user's queues and exchanges: policy keys, and arguments without x-."""
        found = {}
        for key, body in (self.own("queue") | self.own("exchange")).items():
            merged = dict(self.defaults.get(policies.type_of(key, body), ()))
            for kind in ("policy", "operator_policy"):
                if key in self.matches[kind] and (winners := self.fitting(kind, key)):
                    merged |= winners[0]["definition"]
            merged |= self.topology.settings.get(key, ())
            for name, value in body["arguments"].items():
                merged[name.removeprefix("x-")] = value
            found[key] = merged
        return found

    def fitting(self, kind: str, key: Key) -> list[Body]:
        """The policies that could apply to a queue or exchange. The broker takes the first."""
        object_type = policies.type_of(key, self.topology.objects[key])
        return [each for each in self.matches[kind][key] if policies.fits(each, object_type)]

    @cached_property
    def matches(self) -> dict[str, dict[Key, list[Body]]]:
        """By kind of policy and by object: those whose pattern matches, the strongest first."""
        found: dict[str, dict[Key, list[Body]]] = {"policy": {}, "operator_policy": {}}
        for kind, matched in found.items():
            for policy in sorted(self.own(kind).values(), key=lambda each: -each["priority"]):
                for key in self.matching(policy["vhost"], policy["pattern"]):
                    matched.setdefault(key, []).append(policy)
        return found

    def matching(self, vhost: str, pattern: str) -> Iterator[Key]:
        """A pattern that starts with plain text is tried only on the names that start so."""
        literal = _LITERAL_START.fullmatch(pattern)
        start = literal[1].replace("\\", "") if literal else ""
        keys, regex = self._by_name[vhost], policies.regex(pattern)
        for index in range(bisect_left(keys, start, key=lambda key: key.name), len(keys)):
            if not keys[index].name.startswith(start):
                return
            if regex.search(keys[index].name.encode()):
                yield keys[index]

    @cached_property
    def _by_name(self) -> dict[str, list[Key]]:
        keys = defaultdict(list)
        for key in sorted([*self.own("queue"), *self.own("exchange")], key=lambda key: key.name):
            keys[key.vhost].append(key)
        return keys


def about(key: Key, detail: str = "") -> Finding:
    is_in_vhost = key.vhost and key.kind != "vhost"
    return Finding(key.kind, key.vhost if is_in_vhost else None, key.name, detail)
