"""Which changes could lose messages, and the refusals that follow from the queues' contents."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from rabbitry.plan.topology.changes import Plan
from rabbitry.plan.topology.feeders import Feeders, settings_in_force
from rabbitry.plan.topology.objects import Body, Key, vhost_key

SHORTEST_SAFE_EXPIRY = 3_600_000
"""A queue that may be deleted sooner than this leaves nobody the time to notice."""

_SECONDS = {"Y": 31_536_000, "M": 2_592_000, "D": 86_400, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class Contents:
    messages: int | None
    """Ready and unacked. None when the queue did not answer."""
    consumers: int = 0
    bytes: int | None = None

    @property
    def is_used(self) -> bool:
        return self.messages != 0 or self.consumers > 0

    def may_dead_letter(self, *, is_timed: bool) -> bool:
        return self.messages is None or (self.messages > 0 and (is_timed or self.consumers > 0))

    def __str__(self) -> str:
        if self.messages is None:
            return "does not answer, so its messages cannot be counted"
        held = [f"holds {_counted(self.messages, 'message')}"] * (self.messages > 0)
        return " and ".join(
            held + [f"has {_counted(self.consumers, 'consumer')}"] * (self.consumers > 0)
        )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def is_named(key: Key, text: str) -> bool:
    """In the vhost `/`, both //queue and /queue will do."""
    return text == key.path or (key.vhost == "/" and f"/{text}" == key.path)


def _number(settings: Body, key: str) -> float:
    value = settings.get(key)
    if age := re.fullmatch(r"([0-9]+)([YMDhms])", str(value)):
        return int(age[1]) * _SECONDS[age[2]]
    return value if type(value) is int else float("inf")


def discarding_limits(kind: str, before: Body, after: Body) -> dict[str, float]:
    """The limits that tighten and make the broker drop what a queue already holds.

    A message's TTL is fixed when it is enqueued, so a lower one leaves it alone.
    """

    def dropping(settings: Body, key: str) -> float:
        drops = kind == "stream" or settings.get("overflow", "drop-head") == "drop-head"
        is_length = key.startswith("max-length")
        return _number(settings, key) if drops or not is_length else float("inf")

    keys = ("max-length", "max-length-bytes", "max-age", "expires")
    return {
        key: limit
        for key in keys
        if (limit := dropping(after, key)) < dropping(before, key)
        and (key != "expires" or limit < SHORTEST_SAFE_EXPIRY)
    }


def exceeds(contents: Contents, key: str, limit: float) -> bool:
    if contents.messages is None:
        return True
    if key == "max-length":
        return contents.messages > limit
    if key == "max-length-bytes" and contents.bytes is not None:
        return contents.bytes > limit
    return contents.messages > 0 and (key != "expires" or contents.consumers == 0)


class Hazards:
    def __init__(self, plan: Plan, allowed: Collection[str]) -> None:
        self.plan, self.allowed = plan, allowed
        self.vhosts = [k.name for k in plan.removed if k.kind == "vhost" and not self.allows(k)]
        """Those that must hold nothing."""
        self.emptied = [
            key
            for key in (*plan.removed, *plan.replaced)
            if key.kind == "queue" and not self.allows(key)
        ]
        """The queues that must hold nothing."""
        self._limits = {
            key: limits
            for key, both in plan.retuned.items()
            if key.kind == "queue" and not self.allows(key)
            for body in [plan.live.objects[key]]
            if (
                limits := discarding_limits(
                    body["type"], *(settings_in_force(body, b) for b in both)
                )
            )
        }
        self._guarded = [key for key in plan.replaced if not self.allows(key)]

    def allows(self, key: Key) -> bool:
        vhost_goes = vhost_key(key.vhost) not in self.plan.wanted.objects
        return any(
            is_named(key, text) or (vhost_goes and text == key.vhost) for text in self.allowed
        )

    @cached_property
    def _feeders(self) -> Feeders:
        return Feeders(self.plan.live)

    @cached_property
    def quiet(self) -> dict[Key, bool]:
        """The queues that must not be dead-lettering, and whether each does so on a timer."""
        return {
            q: timed for key in self._guarded for q, timed in self._feeders.queues(key).items()
        }

    def queues_to_count(self) -> set[Key]:
        return {*self.emptied, *self._limits, *self.quiet}

    def refusals(self, counts: Mapping[Key, Contents]) -> list[str]:
        return [*self._conflicts(), *self._losses(counts), *self._open_doors(counts)]

    def _conflicts(self) -> Iterator[str]:
        plan = self.plan
        for key in self._guarded:
            if key not in plan.declared:
                way = f"`rabbitry migrate {key.path}`" if key.kind == "queue" else "a new name"
                yield (
                    f"{key} exists, rabbitry did not declare it, and it differs in "
                    f"{', '.join(plan.replaced[key])}; match it in the file, or use {way}"
                )
        for key in plan.removed:
            if plan.live.objects[key].get("protected_from_deletion"):
                yield f"{key} is protected from deletion; lift that with `rabbitry ctl` first"
        for key, holding in plan.unfinished_moves.items():
            if key not in plan.outcome.objects and vhost_key(key.vhost) in plan.outcome.objects:
                yield f"{holding} holds messages of {key}; keep that in the file for one `up`"

    def _losses(self, counts: Mapping[Key, Contents]) -> Iterator[str]:
        emptied = set(self.emptied)
        for key, contents in sorted(counts.items()):
            consent = f"add {key.path} to allow_data_loss"
            if key.vhost in self.vhosts:
                if contents.is_used and not self.allows(key):
                    yield (
                        f"vhost {key.vhost} would be removed, but its queue {key.name} "
                        f"{contents}; empty it, or add {key.vhost} to allow_data_loss"
                    )
            elif key in emptied and contents.is_used and key not in self.plan.replaced:
                yield f"{key} would be removed, but it {contents}; empty it, or {consent}"
            elif key in emptied and contents.is_used and key in self.plan.declared:
                yield (
                    f"{key} must be redeclared ({', '.join(self.plan.replaced[key])}), but it "
                    f"{contents}; run `rabbitry migrate {key.path}`, or {consent}"
                )
            for name, limit in self._limits.get(key, {}).items():
                if exceeds(contents, name, limit):
                    yield (
                        f"{key} {contents}, and its new {name} would discard messages; "
                        f"let it drain, or {consent}"
                    )

    def _open_doors(self, counts: Mapping[Key, Contents]) -> Iterator[str]:
        for key in self._guarded:
            for door in open_doors(self._feeders, key, counts):
                yield (
                    f"{key} must be redeclared, but {door} feeds it and cannot be fenced off; "
                    f"stop that first, or add {key.path} to allow_data_loss"
                )


def open_doors(feeders: Feeders, key: Key, counts: Mapping[Key, Contents]) -> list[str]:
    return [
        *feeders.links(key),
        *(
            f"{queue}, which {counts[queue]},"
            for queue, is_timed in feeders.queues(key).items()
            if queue in counts and counts[queue].may_dead_letter(is_timed=is_timed)
        ),
    ]
