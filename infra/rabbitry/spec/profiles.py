"""Named sets of defaults. Any key in the cluster file overrides them."""

from dataclasses import dataclass
from typing import Literal

from rabbitry.spec.base import parse_duration
from rabbitry.spec.broker import Stats

ProfileName = Literal["ha", "throughput", "batch"]


@dataclass(frozen=True)
class Profile:
    nodes: int
    queue_type: Literal["quorum", "classic"]
    stats: Stats
    lazy_queues: bool = False
    consumer_timeout: int | None = None


PROFILES: dict[ProfileName, Profile] = {
    "ha": Profile(nodes=3, queue_type="quorum", stats="basic"),
    "throughput": Profile(nodes=1, queue_type="classic", stats="none"),
    "batch": Profile(
        nodes=3,
        queue_type="quorum",
        stats="basic",
        lazy_queues=True,
        consumer_timeout=parse_duration("24h"),
    ),
}
