"""What each RabbitMQ version does. Version comparisons live here and nowhere else."""

import re
from dataclasses import dataclass
from datetime import date

from rabbitry.errors import nearest

DEFAULT_SERIES = "4.2"


@dataclass(frozen=True)
class Series:
    community_support_ends: date
    upgrades_to: tuple[str, ...]
    tested: bool = True


SERIES = {
    "3.10": Series(date(2022, 9, 30), ("3.11",)),
    "3.11": Series(date(2023, 6, 30), ("3.12",), tested=False),
    "3.12": Series(date(2024, 2, 29), ("3.13",), tested=False),
    "3.13": Series(date(2024, 9, 30), ("4.0", "4.1", "4.2")),
    "4.0": Series(date(2025, 4, 30), ("4.1", "4.2"), tested=False),
    "4.1": Series(date(2026, 1, 31), ("4.2",)),
    "4.2": Series(date(2026, 7, 31), ("4.3",)),
    "4.3": Series(date(2026, 11, 30), (), tested=False),
}


@dataclass(frozen=True, order=True)
class Version:
    """A series such as 4.2, or a release such as 4.2.5."""

    numbers: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> "Version":
        spelled = text.strip().removeprefix("v").removesuffix(".x")
        if re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,3}){1,2}", spelled):
            version = cls(tuple(int(number) for number in spelled.split(".")))
            if version.series in SERIES:
                return version
        raise ValueError(f"unknown RabbitMQ version '{text}'{nearest(spelled, SERIES)}")

    def __str__(self) -> str:
        return ".".join(str(number) for number in self.numbers)

    @property
    def series(self) -> str:
        return f"{self.numbers[0]}.{self.numbers[1]}"

    @property
    def is_release(self) -> bool:
        return len(self.numbers) == 3

    def admits(self, release: "Version") -> bool:
        """Whether `release` is this release, or belongs to this series."""
        return release.numbers[: len(self.numbers)] == self.numbers

    def series_on_the_way_to(self, later: "Version") -> list[str]:
        """Those that an upgrade cannot skip."""
        stops, series = [], self.series
        while series != later.series and later.series not in SERIES[series].upgrades_to:
            series = SERIES[series].upgrades_to[-1]
            stops.append(series)
        return stops

    def support_warnings(self, today: date) -> list[str]:
        series = SERIES[self.series]
        warnings = []
        if today > series.community_support_ends:
            ended = series.community_support_ends
            warnings.append(f"community support for RabbitMQ {self.series} ended on {ended}")
        if not series.tested:
            warnings.append(f"rabbitry is untested with RabbitMQ {self.series}")
        return warnings

    @property
    def has_default_queue_type(self) -> bool:
        """A vhost can name the type of queues that are declared without one."""
        return self.numbers >= (3, 11)

    @property
    def has_lazy_mode(self) -> bool:
        """Later classic queues always behave lazily, and ignore the setting."""
        return self.numbers < (3, 12)

    @property
    def has_policies_by_queue_type(self) -> bool:
        """`apply-to` takes classic_queues, quorum_queues and streams."""
        return self.numbers >= (3, 12)

    @property
    def has_queue_consumer_timeout(self) -> bool:
        return self.numbers >= (3, 12)

    @property
    def has_parameter_store(self) -> bool:
        """Code in a node can store a policy without having it applied."""
        return self.numbers >= (3, 12)

    @property
    def has_deprecated_features(self) -> bool:
        """The API lists the deprecated features in use."""
        return self.numbers >= (3, 13)

    @property
    def has_seed_election(self) -> bool:
        """Blank nodes agree on who starts the cluster. Earlier, the first to give up did."""
        return self.numbers >= (3, 13)

    @property
    def has_last_death_headers(self) -> bool:
        """A dead letter can be routed by the queue, exchange and reason of its latest death."""
        return self.numbers >= (3, 13)

    @property
    def has_effective_config_api(self) -> bool:
        return self.numbers >= (3, 12)

    @property
    def has_mirroring(self) -> bool:
        return self.numbers < (4, 0)

    @property
    def has_default_delivery_limit(self) -> bool:
        """Quorum queues give up after 20 deliveries, unless `delivery-limit` is -1."""
        return self.numbers >= (4, 0)

    @property
    def has_anonymous_login(self) -> bool:
        return self.numbers >= (4, 0)

    @property
    def has_stable_khepri(self) -> bool:
        return self.numbers >= (4, 0)

    @property
    def has_mnesia(self) -> bool:
        """Mnesia, and with it the partition-handling strategies."""
        return self.numbers < (4, 3)

    @property
    def times_out_classic_consumers(self) -> bool:
        return self.numbers < (4, 3)
