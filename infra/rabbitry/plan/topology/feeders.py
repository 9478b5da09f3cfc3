"""What can put messages into a queue or exchange while clients are fenced off."""

import json
from collections import defaultdict
from collections.abc import Iterator

from rabbitry.plan.topology import policies
from rabbitry.plan.topology.objects import Body, Key, Topology, ends_of

_FEDERATION_KEYS = ("federation-upstream", "federation-upstream-set")


def settings_in_force(body: Body, policy: Body) -> Body:
    """A queue's or exchange's policy keys and arguments, merged as the broker does."""
    merged = dict(policy)
    for argument, value in body["arguments"].items():
        key = argument.removeprefix("x-")
        if type(value) is int and type(merged.get(key)) is int:
            merged[key] = min(value, merged[key])
        elif key != "overflow" or body["type"] != "quorum" or key not in merged:
            merged[key] = value
    return merged


class Feeders:
    def __init__(self, live: Topology) -> None:
        self.live = live
        effective = policies.Effective(live)
        self.settings = {
            key: settings_in_force(body, effective.definition(key, policies.type_of(key, body)))
            for key, body in live.objects.items()
            if key.kind in ("queue", "exchange")
        }
        self._sources: dict[Key, list[tuple[Key, str | None]]] = defaultdict(list)
        """By destination: each source, and the one queue whose dead letters it passes, if so."""
        self._dying_into: dict[Key, list[Key]] = defaultdict(list)
        for key, _ in live.of("binding"):
            source, destination = ends_of(key)
            only = json.loads(key.detail[3] or "{}").get("x-last-death-queue")
            self._sources[destination].append((source, only))
        for key, settings in self.settings.items():
            if key.kind == "exchange" and (alternate := settings.get("alternate-exchange")):
                self._sources[key._replace(name=alternate)].append((key, None))
            if key.kind == "queue" and (name := settings.get("dead-letter-exchange")) is not None:
                by_default = key._replace(name=settings.get("dead-letter-routing-key", key.name))
                self._dying_into[Key("exchange", key.vhost, name) if name else by_default].append(
                    key
                )

    def _ways_in(self, target: Key) -> set[tuple[Key, str | None]]:
        found: set[tuple[Key, str | None]] = set()
        frontier: list[tuple[Key, str | None]] = [(target, None)]
        while frontier:
            if (way := frontier.pop()) not in found:
                found.add(way)
                frontier += [(source, only or way[1]) for source, only in self._sources[way[0]]]
        return found

    def queues(self, target: Key) -> dict[Key, bool]:
        """Those that dead-letter into it, and whether each does so on a timer."""
        return {
            queue: "message-ttl" in self.settings[queue]
            for way, only in self._ways_in(target)
            for queue in self._dying_into[way]
            if only in (None, queue.name) and queue != target
        }

    def links(self, target: Key) -> Iterator[str]:
        """Shovels and federation run inside the broker, where no fence holds them."""
        ways = {way for way, only in self._ways_in(target) if only is None}
        for way in sorted(ways):
            if not self.settings.get(way, {}).keys().isdisjoint(_FEDERATION_KEYS):
                yield f"the federation of {way}"
        ends = {(f"dest-{way.kind}", way.name) for way in ways}
        for key, body in self.live.of("parameter"):
            if key.detail == ("shovel",) and any(body["value"].get(k) == v for k, v in ends):
                yield str(key)
