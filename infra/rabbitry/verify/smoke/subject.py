"""The cluster under test, and the ways in which a check ends."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from rabbitry.errors import RabbitryError
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.survey import Survey
from rabbitry.plan.blueprint import Node
from rabbitry.progress import some_of


class Failed(RabbitryError):
    pass


class Skipped(Exception):
    """The check could not be made, for a reason that is no fault or is reported elsewhere."""


@dataclass(frozen=True)
class Subject:
    deployment: Deployment
    survey: Survey
    seconds: float
    """The longest wait for one thing to happen."""
    thorough: bool
    """Worth starting an Erlang VM even where the management API shows nothing amiss."""

    @property
    def answering(self) -> list[Node]:
        views = self.survey.views
        nodes = self.deployment.nodes
        return [node for node in nodes if node.name in views and not views[node.name].is_locked]

    @property
    def serving(self) -> list[Node]:
        """Those that should take clients."""
        return [node for node in self.answering if node.name not in self.survey.held]

    def require_soon(self, faults: Callable[[], list[str]]) -> None:
        """For what the broker brings about in the background."""
        deadline, pause = time.monotonic() + self.seconds, 0.02
        while (found := faults()) and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(2 * pause, 1)
        require_none(found)


def require_none(faults: list[str]) -> None:
    if faults:
        raise Failed(some_of(faults))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")
