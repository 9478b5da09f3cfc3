"""The network, volumes, image and containers of the docker target, as pulumi-docker resources.

Pulumi makes these, but never replaces or removes one itself: it would do so without a gate. Each
making is a resource of its own, named after its token. A node's step removes the container that
has had its day, and Preflight's `delete` removes everything. What exists but is missing from the
state, after a killed run or `adopt`, is taken in as it is.
"""

# Without the extra, its resources have no types.
# mypy: warn-return-any=false

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pulumi

from rabbitry import handover
from rabbitry.errors import RabbitryError
from rabbitry.plan.blueprint import Blueprint, Node
from rabbitry.resources.infrastructure import Infrastructure, Resources
from rabbitry.targets.docker import layout
from rabbitry.targets.docker.engine import MISSING_EXTRA
from rabbitry.targets.docker.host import DockerHost, engine_of

try:
    import pulumi_docker as docker
except ModuleNotFoundError:
    raise RabbitryError(MISSING_EXTRA) from None

_SECONDS_TO_STOP = 120
_MEBIBYTE = 1024**2


def _labels(labels: Mapping[str, str]) -> list[Any]:
    return [{"label": label, "value": value} for label, value in labels.items()]


class DockerInfrastructure(Infrastructure):
    _provider: pulumi.ProviderResource | None = None

    def before_install(self, opts: pulumi.ResourceOptions) -> Resources:
        volumes = [partial(self._volume, index) for index in range(self.spec.node_count)]
        # No step needs the network, which takes the provider two seconds.
        self._network = self._later(self._make_network, opts)
        return [self._later(self._image, opts), *(self._later(make, opts) for make in volumes)]

    def after_node(self, index: int, opts: pulumi.ResourceOptions) -> Resources:
        after_network = opts.merge(pulumi.ResourceOptions(depends_on=[self._network]))
        return [self._later(partial(self._container, index), after_network)]

    def _later(
        self,
        make: Callable[[Blueprint, pulumi.ResourceOptions], pulumi.Resource],
        opts: pulumi.ResourceOptions,
    ) -> pulumi.Output[pulumi.Resource]:
        """Names and options come from the blueprint, which previews know too."""

        def made(blueprint: Blueprint) -> pulumi.Resource:
            self._provider = self._provider or self._make_provider(blueprint, opts.parent)
            untouchable = pulumi.ResourceOptions(
                provider=self._provider, retain_on_delete=True, ignore_changes=["*"]
            )
            return make(blueprint, opts.merge(untouchable))

        return self.blueprint.apply(made)

    def _make_provider(
        self, blueprint: Blueprint, parent: pulumi.Resource | None
    ) -> pulumi.ProviderResource:
        engine = engine_of(blueprint)
        return docker.Provider(
            f"{self.name}-docker",
            host=engine.address,
            context="",
            cert_path=str(engine.certificates or ""),
            opts=pulumi.ResourceOptions(parent=parent, protect=False),
        )

    def _image(self, blueprint: Blueprint, opts: pulumi.ResourceOptions) -> pulumi.Resource:
        image_id = blueprint.placement.site["image_id"]
        name = f"{self.name}-{blueprint.version}-{image_id.partition(':')[2][:12]}"
        return docker.RemoteImage(name, name=image_id, keep_locally=True, opts=opts)

    def _make_network(self, blueprint: Blueprint, opts: pulumi.ResourceOptions) -> pulumi.Resource:
        site = blueprint.placement.site
        making = site["network_making"]
        existing = engine_of(blueprint).network(site["network"])
        return docker.Network(
            f"{self.name}-{making}",
            name=site["network"],
            driver="bridge",
            labels=_labels(layout.cluster_labels(blueprint) | {layout.MAKING_LABEL: making}),
            opts=opts.merge(pulumi.ResourceOptions(import_=existing["Id"] if existing else None)),
        )

    def _volume(
        self, index: int, blueprint: Blueprint, opts: pulumi.ResourceOptions
    ) -> pulumi.Resource:
        node = blueprint.nodes[index]
        return docker.Volume(
            f"{self.name}-{node.label}",
            name=layout.container_name(node),
            labels=_labels(layout.node_labels(blueprint, node)),
            opts=opts,
        )

    def _container(
        self, index: int, blueprint: Blueprint, opts: pulumi.ResourceOptions
    ) -> pulumi.Resource:
        node = blueprint.nodes[index]
        host, name = (
            DockerHost(blueprint, node),
            f"{self.name}-{node.label}-{node.place['making']}",
        )
        is_real = not pulumi.runtime.is_dry_run()
        existing = host.wanted_container()
        if existing and (handover.request().get("adopt") or not host.is_in_state()):
            if is_real:
                host.note_in_state(False)
            # The provider cannot import a container without replacing it, but it can read one.
            return docker.Container.get(name, existing, opts)
        container = self._declare_container(name, blueprint, node, opts)
        if is_real and not existing:
            container.id.apply(lambda made: host.note_in_state(bool(made)))
        return container

    def _declare_container(
        self, resource_name: str, blueprint: Blueprint, node: Node, opts: pulumi.ResourceOptions
    ) -> pulumi.CustomResource:
        site = blueprint.placement.site
        target, name = layout.target_spec(blueprint.spec), layout.container_name(node)
        memory = -(-target.memory // _MEBIBYTE) if target.memory else None
        variables = layout.variables(blueprint, node)
        open_files = int(site["open_files"])
        return docker.Container(
            resource_name,
            name=name,
            hostname=name,
            image=site["image_id"],
            envs=[f"{key}={value}" for key, value in variables.items()],
            labels=_labels(layout.container_labels(blueprint, node)),
            network_mode=site["network"],
            dns_opts=layout.DNS_OPTIONS,
            dns_searches=layout.DNS_SEARCH,
            volumes=[{"volume_name": name, "container_path": str(layout.VOLUME)}],
            ports=[
                {"internal": port, "external": node.client_port(listener), "ip": target.publish_on}
                for listener, port in sorted(node.ports.items(), key=lambda pair: pair[1])
            ],
            memory=memory,
            memory_swap=memory,
            cpus=str(target.cpus) if target.cpus else None,
            ulimits=[{"name": "nofile", "soft": open_files, "hard": open_files}],
            restart="unless-stopped",
            stop_timeout=_SECONDS_TO_STOP,
            healthcheck={
                # Passes while a node waits for its peers, which may wait for it to be healthy.
                "tests": ["CMD", "rabbitmq-diagnostics", "--quiet", "ping"],
                "interval": "30s",
                "timeout": "20s",
                "start_period": "1m0s",
                "retries": 3,
            },
            log_driver="json-file",
            log_opts={"max-size": "20m", "max-file": "5"},
            opts=opts,
        )


INFRASTRUCTURE = DockerInfrastructure
