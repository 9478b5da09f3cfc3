"""Nodes as processes on this machine, listening on loopback."""

import json
import shutil
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import platformdirs

from rabbitry.plan import settings
from rabbitry.plan.blueprint import Blueprint, Node, Placement
from rabbitry.plan.listeners import DISTRIBUTION_PORT
from rabbitry.plan.records import IDENTITY
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.target import LocalSpec
from rabbitry.targets import ports
from rabbitry.targets.balancer import Balancer
from rabbitry.targets.host import Host, Target
from rabbitry.targets.local import balancer, processes
from rabbitry.targets.local.host import LocalHost, files_in
from rabbitry.targets.runtime import Runtime, pinned_version

# Each cluster has an epmd of its own, so that node names cannot clash and `down` can end it.
_EPMD_PORT = 24369


def _clusters_folder() -> Path:
    return platformdirs.user_state_path("rabbitry") / "clusters"


def _files_of_all_nodes() -> list[dict[str, str]]:
    found = []
    for home in _clusters_folder().glob("*/*/home"):
        with suppress(FileNotFoundError):  # another stack is going down
            found.append(files_in(home))
    return found


def _ports_of_other_clusters(cluster_id: str) -> set[int]:
    reserved = set()
    for files in _files_of_all_nodes():
        # Not through the model: another release of rabbitry may have made that cluster.
        identity = json.loads(files.get(IDENTITY, "{}"))
        if identity and identity["id"] != cluster_id:
            placement = identity["placement"]
            reserved.add(int(placement["site"]["epmd_port"]))
            listening = placement["nodes"] + placement.get("balancers", [])
            reserved.update(*(each["ports"].values() for each in listening))
    return reserved


class LocalTarget(Target):
    def place(self, spec: ClusterSpec, cluster_id: str, previous: Blueprint | None) -> Placement:
        runtime = self.toolbox(spec, previous)
        earlier = [*previous.nodes, *previous.departing] if previous else []
        reserved = _ports_of_other_clusters(cluster_id)
        preferred = settings.wanted_ports(spec) | {"distribution": DISTRIBUTION_PORT}
        by_number = [node.ports for node in sorted(earlier, key=lambda node: node.label)]
        chosen = ports.assign(spec, preferred, list(by_number), reserved)
        site = previous.placement.site if previous else {
            "folder": str(_clusters_folder() / f"{spec.name}-{cluster_id}"),
            "epmd_port": str(ports.first_free(_EPMD_PORT, reserved)),
        }  # fmt: skip
        return Placement(
            version=runtime.version,
            nodes=[
                Node(
                    name=f"rabbit{number}@localhost",
                    label=f"node{number}",
                    client_host=ports.LOOPBACK,
                    ports=node_ports,
                )
                for number, node_ports in enumerate(chosen, start=1)
            ],
            bind_address=ports.LOOPBACK,
            nodes_per_host=spec.node_count,
            site=site | {"runtime": str(runtime.root)},
        )

    def place_balancers(
        self, spec: ClusterSpec, placement: Placement, cluster_id: str, previous: Blueprint | None
    ) -> list[Node]:
        assert spec.load_balancer
        balancer.program()
        earlier = next((f.ports for f in previous.placement.balancers), {}) if previous else {}
        reserved = _ports_of_other_clusters(cluster_id)
        reserved.update(*(node.ports.values() for node in placement.nodes))
        chosen = ports.assign_balancer(spec.load_balancer.given_ports, earlier, reserved)
        return [Node(name="balancer", label="balancer", client_host=ports.LOOPBACK, ports=chosen)]

    def balancer(self, blueprint: Blueprint, front: Node) -> Balancer:
        return balancer.LocalBalancer(blueprint, front)

    def host(self, blueprint: Blueprint, node: Node) -> Host:
        return LocalHost(blueprint, node)

    def toolbox(self, spec: ClusterSpec, previous: Blueprint | None) -> Runtime:
        assert isinstance(spec.target, LocalSpec)
        if spec.target.runtime:
            return Runtime.own(spec.target.runtime, spec)
        return Runtime.fetch(pinned_version(spec, previous))

    def find(self, spec: ClusterSpec) -> list[Mapping[str, str]]:
        return list(_files_of_all_nodes())

    def sweep(self, blueprint: Blueprint) -> None:
        while remaining := processes.of_cluster(blueprint.id):
            processes.send(remaining, signal.SIGKILL)
            processes.have_ended(remaining, 30)
        with suppress(FileNotFoundError):
            shutil.rmtree(blueprint.placement.site["folder"])


TARGET = LocalTarget()
