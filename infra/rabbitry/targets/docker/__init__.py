"""Nodes as containers. Pulumi makes them: see resources/docker.py."""

from collections.abc import Mapping

from rabbitry.plan.blueprint import Blueprint, Node, Placement
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.targets.docker import engine  # first: it says what to do if the extra is missing

# isort: split
from rabbitry.targets.docker import copying, image, layout, placing
from rabbitry.targets.docker.balancer import DockerBalancer
from rabbitry.targets.docker.host import DockerHost, engine_of
from rabbitry.targets.host import Host, Target


class DockerTarget(Target):
    def place(self, spec: ClusterSpec, cluster_id: str, previous: Blueprint | None) -> Placement:
        return placing.place(self.toolbox(spec, previous), spec, cluster_id, previous)

    def place_balancers(
        self, spec: ClusterSpec, placement: Placement, cluster_id: str, previous: Blueprint | None
    ) -> list[Node]:
        return [placing.place_balancer(engine.current(), spec, placement, cluster_id, previous)]

    def balancer(self, blueprint: Blueprint, front: Node) -> DockerBalancer:
        return DockerBalancer(blueprint, front)

    def host(self, blueprint: Blueprint, node: Node) -> Host:
        return DockerHost(blueprint, node)

    def toolbox(self, spec: ClusterSpec, previous: Blueprint | None) -> image.Image:
        return image.choose(engine_of(previous) if previous else engine.current(), spec, previous)

    def find(self, spec: ClusterSpec) -> list[Mapping[str, str]]:
        docker = engine.current()
        nodes = docker.containers({layout.NAME_LABEL: spec.name, layout.MAKING_LABEL: None})
        return [copying.read(docker, container["Id"]) for container in nodes]

    def sweep(self, blueprint: Blueprint) -> None:
        docker, labels = engine_of(blueprint), layout.cluster_labels(blueprint)
        for container in docker.containers(labels):
            docker.remove_container(container["Id"])
        if network := docker.network(blueprint.placement.site["network"]):
            with docker.trying(f"remove the network {network['Name']}"):
                for guest in network["Containers"]:
                    docker.api.disconnect_container_from_network(guest, network["Id"], force=True)
                docker.api.remove_network(network["Id"])
        for volume in docker.volumes(labels):
            docker.remove_volume(volume["Name"])


TARGET = DockerTarget()
