"""The two interfaces that a kind of target implements. All operations are written on them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from rabbitry.broker.tools import Completed, Toolbox
from rabbitry.errors import BadInput, Fault, RabbitryError
from rabbitry.plan.blueprint import Blueprint, Node, Placement
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.targets.balancer import Balancer


@dataclass(frozen=True)
class Observation:
    """A node as its host sees it, without asking the broker."""

    installed: bool = False
    """`install` would do nothing."""
    running: bool = False
    """The broker's process is alive, though it may be booting."""
    has_data: bool = False
    """The broker has booted here before, and its data is still there."""
    files: Mapping[str, str] = field(default_factory=dict)
    """What `write_files` left, as it is now."""
    unreachable: str | None = None
    """Why the host could not be looked at."""


class Host(ABC):
    """The place where one node runs. Methods are idempotent, and safe to call from threads."""

    has_own_machine = False
    """Whether it can `reboot`."""

    def __init__(self, blueprint: Blueprint, node: Node) -> None:
        self.blueprint = blueprint
        self.node = node

    @property
    @abstractmethod
    def home(self) -> PurePosixPath:
        """The folder of `write_files`, as the broker sees it. It is the broker's HOME."""

    @abstractmethod
    def launch(self) -> dict[str, str]:
        """How the broker should be started, beside its files: runtime, variables, limits.

        A change restarts the node, and its key is shown as the reason. No secrets.
        """

    @abstractmethod
    def observe(self) -> Observation:
        """Changes nothing, and is quick: every `up` does it."""

    @abstractmethod
    def install(self) -> None:
        """The slow preparations for `write_files` and `start`. A running node is not disturbed."""

    @abstractmethod
    def write_files(self, files: Mapping[str, str]) -> None:
        """Put each file into `home` atomically, readable by the broker's user alone."""

    @abstractmethod
    def start(self) -> None:
        """Start the broker unless it runs, and return without waiting for it to boot."""

    @abstractmethod
    def stop(self) -> None:
        """Stop the broker gracefully, wait for that, and keep it stopped."""

    @abstractmethod
    def kill(self) -> None:
        """End the broker as a crash would."""

    @abstractmethod
    def freeze(self, frozen: bool) -> None:
        """Suspend the broker's process, or let it go on."""

    @abstractmethod
    def clear_data(self) -> None:
        """Make a stopped node blank, keeping its files."""

    @abstractmethod
    def remove(self) -> None:
        """Stop the broker and take away what `install` and the broker made."""

    @abstractmethod
    def run(
        self, tool: str, arguments: Sequence[str], stdin: str = "", seconds: float | None = 120
    ) -> Completed:
        """Run `erl` or a RabbitMQ CLI tool, as the broker's user and aimed at this node."""

    @abstractmethod
    def reach(self, listener: str) -> tuple[str, int]:
        """An address at which this process can connect to one of the node's listeners."""

    @abstractmethod
    def log_tail(self, lines: int) -> str:
        """The end of the broker's log, with what a failed boot printed."""

    def reboot(self) -> None:
        """Reboot the machine, and wait until it answers again."""
        raise RabbitryError(f"{self.node.label} has no machine of its own to reboot")


class Target(ABC):
    """A kind of place for clusters."""

    @abstractmethod
    def place(self, spec: ClusterSpec, cluster_id: str, previous: Blueprint | None) -> Placement:
        """Choose the release, node names and ports, keeping the earlier choices that still fit.

        Runs in previews too, so it changes nothing but caches. Raises BadInput or RabbitryError.
        """

    @abstractmethod
    def host(self, blueprint: Blueprint, node: Node) -> Host: ...

    @abstractmethod
    def toolbox(self, spec: ClusterSpec, previous: Blueprint | None) -> Toolbox | None:
        """Where `erl` of the wanted release can check settings before any node is touched.

        None leaves that to the first host, once it is installed.
        """

    @abstractmethod
    def find(self, spec: ClusterSpec) -> list[Mapping[str, str]]:
        """The files of each node that rabbitry made where the spec would put its own."""

    def place_balancers(
        self, spec: ClusterSpec, placement: Placement, cluster_id: str, previous: Blueprint | None
    ) -> list[Node]:
        """As `place`, for a spec that has a `load_balancer`."""
        raise BadInput(Fault(("load_balancer",), f"the {spec.target.kind} target has none"))

    def balancer(self, blueprint: Blueprint, front: Node) -> Balancer:
        """For one that `place_balancers` gave."""
        raise NotImplementedError

    def refusals(self, blueprint: Blueprint, seen: Mapping[str, Observation]) -> list[str]:
        """Why the hosts, observed by node name, cannot take this blueprint."""
        return []

    def prepare(self, blueprint: Blueprint) -> None:  # noqa: B027
        """Make what all hosts share, before they are installed."""

    def sweep(self, blueprint: Blueprint) -> None:  # noqa: B027
        """Remove what all hosts shared, after they are removed."""
