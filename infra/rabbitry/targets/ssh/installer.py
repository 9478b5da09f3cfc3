"""A way to get RabbitMQ onto a host."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from rabbitry.broker.tools import Toolbox
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.ssh import Installation
from rabbitry.targets.ssh.facts import Facts
from rabbitry.targets.ssh.shell import Shell


@dataclass(frozen=True)
class Release:
    version: str
    folder: str
    """Where it lies on a host."""


class Installer(ABC):
    def __init__(self, spec: ClusterSpec) -> None:
        assert isinstance(spec.target, Installation)
        self.spec = spec
        self.options = spec.target

    @abstractmethod
    def choose(self, version: str, any_host: Callable[[], Shell]) -> Release:
        """What a series or a release stands for. A release is taken at its word."""

    @abstractmethod
    def objections(self, release: Release, facts: Facts) -> list[str]:
        """Why a host cannot run it."""

    @abstractmethod
    def install(self, release: Release, shell: Shell) -> None:
        """Does not disturb a running node."""

    def require_offered(self, release: Release, shell: Shell) -> None:  # noqa: B027
        """Raises if the host has nowhere to get it from."""

    def activate(self, shell: Shell) -> None:  # noqa: B027
        """What is left to do, once the node is down, for the release that it is set to start."""

    def local_toolbox(self, version: str) -> Toolbox | None:
        """The same release on this machine, if it runs here."""
        return None
