"""The figures of one benchmark run."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

measured: dict[str, list[float]] = defaultdict(list)


def note(name: str, value: float) -> None:
    measured[name].append(value)
    print(f"{value:10.2f}  {name}", flush=True)


@contextmanager
def timed(name: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    note(f"{name} (s)", time.monotonic() - started)


def table() -> str:
    rows = [
        f"| {name} | {statistics.median(values):.2f} | {min(values):.2f}-{max(values):.2f} |"
        for name, values in measured.items()
    ]
    return "\n".join(["| Work | Median | Range |", "|---|---|---|", *rows])
