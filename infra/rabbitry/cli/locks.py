"""Clearing what a killed run leaves on a file backend."""

import json
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import psutil

_SECONDS_FOR_A_RUN_TO_END = 5


def _files(backend: str, pattern: str) -> list[Path]:
    if not backend.startswith("file://"):
        return []
    root = Path(unquote(backend.removeprefix("file://").partition("?")[0])).expanduser()
    return list(root.glob(f".pulumi/{pattern}"))


def mend_checkpoint(backend: str, project: str, stack: str) -> None:
    """Pulumi cannot read it while the attributes beside it, written in place, are empty."""
    for attributes in _files(backend, f"stacks/{project}/{stack}.*.attrs"):
        with suppress(FileNotFoundError):
            if attributes.stat().st_size == 0:
                attributes.unlink()


def clear_dead(backend: str, project: str, stack: str) -> bool:
    """Whether there was a lock whose process, on this machine, has ended."""
    cleared = False
    for lock in _files(backend, f"locks/*/{project}/{stack}/*.json"):
        with suppress(FileNotFoundError):
            holder = json.loads(lock.read_text())
            if holder["hostname"] == socket.gethostname() and _has_ended(holder["pid"]):
                lock.unlink(missing_ok=True)
                cleared = True
    return cleared


def _has_ended(pid: int) -> bool:
    try:
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE and "pulumi" in process.name():
            # An engine whose command was killed takes a moment to notice.
            process.wait(_SECONDS_FOR_A_RUN_TO_END)
    except psutil.NoSuchProcess:
        pass
    except psutil.TimeoutExpired:
        return process.status() == psutil.STATUS_ZOMBIE
    return True
