"""The record of which numbered messages were confirmed and received, and what follows from it."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise


@dataclass(frozen=True)
class Second:
    second: int
    confirmed: int
    received: int
    events: list[str]


@dataclass(frozen=True)
class Report:
    confirmed: int
    received: int
    """Distinct messages. One whose confirm was cut off may arrive all the same."""
    lost: int
    """Confirmed, and never received."""
    duplicated: int
    """Deliveries after a message's first. At-least-once delivery allows them."""
    longest_pause: float
    """Seconds between two confirms."""
    longest_delivery_pause: float
    failure: str | None
    timeline: list[Second] = field(repr=False)


class Ledger:
    """Times are seconds since the start. One thread confirms, and one receives."""

    def __init__(self) -> None:
        self.confirmed: dict[int, float] = {}
        self.received: set[int] = set()
        self._deliveries: list[float] = []
        self._events: list[tuple[float, str]] = []

    def confirm(self, number: int, at: float) -> None:
        self.confirmed[number] = at

    def receive(self, number: int, at: float) -> None:
        self.received.add(number)
        self._deliveries.append(at)

    def note(self, event: str, at: float) -> None:
        self._events.append((at, event))

    def missing(self) -> set[int]:
        return self.confirmed.keys() - self.received

    def report(self, failure: str | None = None) -> Report:
        confirms, lost = sorted(self.confirmed.values()), len(self.missing())
        if lost and not failure:
            failure = f"{lost} of {len(confirms)} confirmed messages were lost"
        return Report(
            confirmed=len(confirms),
            received=len(self.received),
            lost=lost,
            duplicated=len(self._deliveries) - len(self.received),
            longest_pause=_longest_gap(confirms),
            longest_delivery_pause=_longest_gap(self._deliveries),
            failure=failure,
            timeline=self._timeline(),
        )

    def _timeline(self) -> list[Second]:
        confirms = Counter(map(int, self.confirmed.values()))
        deliveries = Counter(map(int, self._deliveries))
        events: dict[int, list[str]] = {}
        for at, event in self._events:
            events.setdefault(int(at), []).append(event)
        return [
            Second(second, confirms[second], deliveries[second], events.get(second, []))
            for second in range(max([*confirms, *deliveries, *events], default=-1) + 1)
        ]


def _longest_gap(times: list[float]) -> float:
    return round(max((later - earlier for earlier, later in pairwise(times)), default=0.0), 3)
