"""Which queues of a vhost one message would reach."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from rabbitry.plan.topology.objects import Body

_MOST_KEYS_FROM_FURTHER_ON = 200
_ANY_WORD = "x"


@dataclass
class _Patterns:
    """Topic patterns as a tree of words, so that a key meets only those that can match it."""

    bindings: list[Body] = field(default_factory=list)
    after: dict[str, "_Patterns"] = field(default_factory=dict)

    def add(self, binding: Body) -> None:
        node = self
        for word in binding["routing_key"].split("."):
            node = node.after.setdefault(word, _Patterns())
        node.bindings.append(binding)

    def matching(self, words: list[str]) -> Iterator[Body]:
        pending, seen = [(self, 0)], set()
        while pending:
            node, at = pending.pop()
            if (id(node), at) in seen:
                continue
            seen.add((id(node), at))
            if any_words := node.after.get("#"):
                pending += ((any_words, end) for end in range(at, len(words) + 1))
            if at == len(words):
                yield from node.bindings
            else:
                pending += ((node.after[w], at + 1) for w in (words[at], "*") if w in node.after)


class _Exchange:
    def __init__(self, kind: str, bindings: list[Body]) -> None:
        self.kind = kind
        self.bindings = bindings
        self.further = [b["destination"] for b in bindings if b["destination_type"] == "exchange"]
        self.by_key: dict[str, list[Body]] = defaultdict(list)
        self.patterns = _Patterns()
        for binding in bindings:
            key = binding["routing_key"]
            if kind == "topic" and ("*" in key or "#" in key):
                self.patterns.add(binding)
            else:
                self.by_key[key].append(binding)

    def matching(self, key: str) -> Iterable[Body]:
        match self.kind:
            case "fanout" | "x-recent-history":
                return self.bindings
            case "topic" if self.patterns.after:
                return [*self.by_key.get(key, ()), *self.patterns.matching(key.split("."))]
            case "topic" | "direct":
                return self.by_key.get(key, ())
            case "headers":
                return self._largest_alike
        return self.bindings[:1]

    @cached_property
    def _largest_alike(self) -> list[Body]:
        alike = defaultdict(list)
        for binding in self.bindings:
            alike[repr(sorted(binding["arguments"].items()))].append(binding)
        return max(alike.values(), key=len, default=[])

    def keys(self) -> Iterator[str]:
        """For each binding, a key that it matches."""
        if self.kind not in ("topic", "direct"):
            yield ""
            return
        yield from self.by_key
        for key in {binding["routing_key"]: 0 for binding in self.bindings}:
            if key not in self.by_key:
                yield ".".join(_ANY_WORD if w in ("*", "#") else w for w in key.split("."))


class Routes:
    def __init__(self, kinds: Mapping[str, str], bindings: Mapping[str, list[Body]]) -> None:
        """Both by the name of the exchange."""
        self._exchanges = {
            name: _Exchange(kinds[name], found)
            for name, found in bindings.items()
            if name in kinds
        }

    def first_wider_than(self, name: str, most: int) -> tuple[str, int] | None:
        """A routing key that reaches more than `most` queues, and how many."""
        exchange = self._exchanges.get(name)
        if exchange is None or (len(exchange.bindings) <= most and not exchange.further):
            return None
        further = (self._exchanges[n] for n in exchange.further if n in self._exchanges)
        borrowed = (key for each in further for key in each.keys())  # noqa: SIM118
        for key in (*exchange.keys(), *islice(borrowed, _MOST_KEYS_FROM_FURTHER_ON)):
            if (count := len(self._reached(name, key))) > most:
                return key, count
        return None

    def _reached(self, start: str, key: str) -> set[str]:
        queues, visited, pending = set(), {start}, [start]
        while pending:
            for binding in self._exchanges[pending.pop()].matching(key):
                destination = binding["destination"]
                if binding["destination_type"] == "queue":
                    queues.add(destination)
                elif destination in self._exchanges and destination not in visited:
                    visited.add(destination)
                    pending.append(destination)
        return queues
