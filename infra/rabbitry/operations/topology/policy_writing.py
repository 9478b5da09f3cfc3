"""Writing policies in a safe order, and quickly where there are many.

For each policy that is written, the broker matches every queue and exchange of the vhost against
every policy. With a thousand of each, that takes seconds a time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby

from rabbitry.concurrency import in_parallel
from rabbitry.operations.topology import queues
from rabbitry.operations.topology.writing import Writer
from rabbitry.plan.topology import Key, Topology
from rabbitry.plan.topology.changes import is_generated_policy

# About as long as a VM takes to start.
_MOST_MATCHES = 300_000


def put(writer: Writer, keys: Sequence[Key]) -> None:
    """The strongest first, so that no queue is for a moment under a policy that drops."""

    def store(run: list[Key]) -> None:
        request = {"put": [writer.entry(key) for key in run], "delete": []}
        queues.run(writer.deployment, "store_policies", request)

    ordered = sorted(keys, key=lambda key: _strength(writer.wanted, key), reverse=True)
    _by_vhost(writer, ordered, writer.put, store)


def delete(writer: Writer, keys: Sequence[Key]) -> None:
    def drop(run: list[Key]) -> None:
        request = {"put": [], "delete": [queues.address(key) for key in run]}
        queues.run(writer.deployment, "store_policies", request)

    ordered = sorted(keys, key=lambda key: _strength(writer.live, key))
    _by_vhost(writer, ordered, writer.delete, drop)


def _strength(topology: Topology, key: Key) -> tuple[bool, int]:
    return is_generated_policy(key), topology.objects[key]["priority"]


def _by_vhost(
    writer: Writer,
    keys: Sequence[Key],
    apply_one: Callable[[Key], None],
    store_many: Callable[[list[Key]], None],
) -> None:
    """In order within a vhost, and in all vhosts at once."""
    by_vhost = defaultdict(list)
    for key in keys:
        by_vhost[key.vhost].append(key)
    matches = _matches_for_each_write(writer) if len(keys) > len(by_vhost) else {}
    can_store = writer.deployment.blueprint.version.has_parameter_store

    def in_order(vhost: str) -> None:
        # The last one applies those that were only stored, in the next run if this one is killed.
        *earlier, last = by_vhost[vhost]
        for is_generated, group in groupby(earlier, is_generated_policy):
            run = list(group)
            if can_store and is_generated and len(run) * matches[vhost] > _MOST_MATCHES:
                store_many(run)
            else:
                for key in run:
                    apply_one(key)
        apply_one(last)

    in_parallel(in_order, by_vhost)


def _matches_for_each_write(writer: Writer) -> dict[str, int]:
    every = writer.live.objects.keys() | writer.wanted.objects.keys()
    counts = Counter((key.vhost, key.kind) for key in every)
    return {
        vhost: (counts[vhost, "queue"] + counts[vhost, "exchange"]) * counts[vhost, "policy"]
        for vhost, _ in counts
    }
