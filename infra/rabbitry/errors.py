"""The failures that users see as a message, without a traceback."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

KeyPath = tuple[str | int, ...]


class RabbitryError(Exception):
    """A step failed or was refused."""

    exit_status = 1


@dataclass(frozen=True)
class Fault:
    """Something wrong at one place in a cluster file."""

    path: KeyPath
    message: str
    origin: str = ""

    def __str__(self) -> str:
        key = ".".join(str(part) for part in self.path)
        return ": ".join(part for part in (self.origin, key, self.message) if part)


class BadInput(RabbitryError):
    """What the user wrote or typed cannot be used."""

    exit_status = 2

    def __init__(self, *faults: Fault | str) -> None:
        self.faults = [Fault((), fault) if isinstance(fault, str) else fault for fault in faults]
        super().__init__("\n".join(str(fault) for fault in self.faults))


def nearest(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest valid one, or a few of them."""
    choices = sorted(valid)
    if close := difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.55):
        return f"; did you mean {close[0]}?"
    return f"; valid here: {', '.join(choices)}" if 0 < len(choices) <= 20 else ""
