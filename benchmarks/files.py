"""How checking and planning grow with the size of a cluster file."""

import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.figures import note, timed
from benchmarks.subject import COMMAND, Folder, shop

_SECONDS_BETWEEN_SAMPLES = 0.02


def _peak_megabytes(folder: Path, command: str) -> float:
    """Of the command and all its children at one moment: a plan takes several processes."""
    quiet = subprocess.DEVNULL
    peak = 0
    with psutil.Popen([COMMAND, command], cwd=folder, stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                process.wait(_SECONDS_BETWEEN_SAMPLES)
    return peak / 1e6


def files(folder: Path) -> None:
    for count in (5000, 50_000):
        stack = Folder(folder / str(count), shop(count, "classic"))
        for command in ("check", "preview"):
            with timed(f"{command}, {count:,} queues"):
                stack.run(command)
            note(f"{command}, {count:,} queues (MB)", _peak_megabytes(stack.path, command))
