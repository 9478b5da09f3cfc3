"""What all targets share whose nodes are RemoteHosts."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

from rabbitry.broker.tools import Toolbox
from rabbitry.concurrency import in_parallel
from rabbitry.plan import settings
from rabbitry.plan.blueprint import Blueprint, Node, Placement
from rabbitry.plan.listeners import DISTRIBUTION_PORT
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.ssh import Installation
from rabbitry.targets.host import Observation, Target
from rabbitry.targets.runtime import pinned_version
from rabbitry.targets.ssh import preflight
from rabbitry.targets.ssh.bundle import Bundle, OwnBundle
from rabbitry.targets.ssh.failures import NoAnswer
from rabbitry.targets.ssh.host import RemoteHost, files_in
from rabbitry.targets.ssh.installer import Installer
from rabbitry.targets.ssh.packages import Packages
from rabbitry.targets.ssh.printed import fields
from rabbitry.targets.ssh.shell import Shell, script

# The broker rotates its log itself, so a host needs no logrotate.
_LOG_ROTATION = {"log.file.rotation.size": str(50 * 1000**2), "log.file.rotation.count": "10"}


def installer_of(spec: ClusterSpec) -> Installer:
    assert isinstance(spec.target, Installation)
    if spec.target.install == "packages":
        return Packages(spec)
    return OwnBundle(spec) if spec.target.runtime else Bundle(spec)


def ports_of(spec: ClusterSpec) -> dict[str, int]:
    """The same on every host."""
    ports = settings.wanted_ports(spec) | {"distribution": DISTRIBUTION_PORT}
    return dict(sorted(ports.items()))


def placement(
    spec: ClusterSpec,
    previous: Blueprint | None,
    nodes: list[Node],
    data_dir: str,
    any_host: Callable[[], Shell],
) -> Placement:
    release = installer_of(spec).choose(pinned_version(spec, previous), any_host)
    has_own_rotation = any(key.startswith("log.file.rotation.") for key in spec.broker.conf)
    return Placement(
        version=release.version,
        nodes=nodes,
        conf={} if has_own_rotation else _LOG_ROTATION,
        site={"runtime": release.folder, "data_dir": data_dir},
    )


def files_on(shells: Sequence[Shell], data_dir: str) -> list[Mapping[str, str]]:
    """Of the hosts that answer."""

    def files(shell: Shell) -> Mapping[str, str]:
        try:
            printed = shell.run(f"{script('node')}\nprint_files", {"DATA_DIR": data_dir})
        except NoAnswer:
            return {}
        return files_in(fields(printed)["files"])

    return [found for found in in_parallel(files, shells) if found]


class RemoteTarget(Target):
    @abstractmethod
    def host(self, blueprint: Blueprint, node: Node) -> RemoteHost: ...

    def toolbox(self, spec: ClusterSpec, previous: Blueprint | None) -> Toolbox | None:
        """A node's own host where possible: the schema checks that named files exist."""
        version = pinned_version(spec, previous)
        if previous and version == previous.placement.version:
            for host in (self.host(previous, node) for node in previous.nodes):
                if (seen := host.observe()).installed and seen.has_data:
                    return host
        return installer_of(spec).local_toolbox(version)

    def refusals(self, blueprint: Blueprint, seen: Mapping[str, Observation]) -> list[str]:
        return preflight.refusals([self.host(blueprint, node) for node in blueprint.nodes], seen)
