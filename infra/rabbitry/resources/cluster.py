"""The component that users put in their own Pulumi programs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

import pulumi

from rabbitry import handover
from rabbitry.errors import BadInput, RabbitryError
from rabbitry.plan import checks
from rabbitry.plan.outputs import outputs
from rabbitry.resources.infrastructure import Infrastructure, Resources, infrastructure_of
from rabbitry.resources.late_values import LateValues
from rabbitry.resources.packing import pack, unpack_blueprint
from rabbitry.resources.preflight import Preflight
from rabbitry.resources.steps import Step
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.source import Source


class Account(TypedDict):
    username: str
    password: str


class Service(Account):
    amqp_urls: list[str]
    balanced_urls: list[str]


class Balanced(TypedDict):
    """One entry for each balancer, so none without `load_balancer`."""

    addresses: list[str]
    amqp_urls: list[str]
    management_urls: list[str]


class Cluster(pulumi.ComponentResource):
    """A running, smoke-tested RabbitMQ cluster.

    `spec` is a ClusterSpec, the path of a cluster file, or a mapping with a cluster file's keys.
    In a mapping, each host and password may be an Output.
    """

    version: pulumi.Output[str]
    amqp_urls: pulumi.Output[list[str]]
    """One for each node, logging in as the admin. Secret."""
    management_urls: pulumi.Output[list[str]]
    ca: pulumi.Output[str]
    """In PEM. Empty while TLS is off."""
    admin: pulumi.Output[Account]
    """Secret."""
    load_balancer: pulumi.Output[Balanced]
    """Secret."""
    services: pulumi.Output[dict[str, Service]]
    """Secret."""
    users: pulumi.Output[dict[str, Account]]
    """Secret."""
    outputs: dict[str, pulumi.Output[Any]]
    """All of the above by name, for `pulumi.export`."""

    def __init__(
        self,
        name: str,
        spec: ClusterSpec | Mapping[str, Any] | Path | Source,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        try:
            known, packed, file = _read(spec)
            infrastructure_class = infrastructure_of(known)
        except RabbitryError as error:
            raise refusal(error) from None
        super().__init__("rabbitry:index:Cluster", name, None, opts)
        self._step_name = name
        self._guard = pulumi.ResourceOptions(parent=self, protect=known.is_protected or None)
        self._preflight = Preflight(f"{name}-preflight", packed, file, self._guard)
        blueprint = pulumi.Output.unsecret(self._preflight.blueprint).apply(unpack_blueprint)
        nodes = self._chain_nodes(known.node_count, infrastructure_class(name, known, blueprint))
        membership = self._step("membership", nodes)
        topology = self._step("topology", [membership])
        # Deleted first, so its protection stops a destroy before anything is gone.
        smoke = self._step("smoke", [topology], self._guard)
        self._publish(smoke.blueprint)

    def _after(self, earlier: pulumi.Input[Resources]) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, depends_on=earlier, protect=False)

    def _step(
        self,
        step: str,
        earlier: pulumi.Input[Resources],
        opts: pulumi.ResourceOptions | None = None,
    ) -> Step:
        return Step(self._step_name, step, self._preflight, self._after(earlier).merge(opts))

    def _chain_nodes(self, count: int, infrastructure: Infrastructure) -> Resources:
        """One node after the other, in the order that Preflight finds in the live cluster."""
        shared = infrastructure.before_install(self._after([self._preflight]))
        install = self._step("install", shared)
        links: list[Resources] = []

        def before(index: int) -> pulumi.Output[Resources]:
            def previous_link(order: Any) -> Resources:
                turn = 0 if pulumi.contains_unknowns(order) else order.index(index)
                return [install, *(links[int(order[turn - 1])] if turn else [])]

            return self._preflight.order.apply(previous_link, run_with_unknowns=True)

        for index in range(count):
            step = self._step(f"node{index + 1}", before(index))
            links.append([step, *infrastructure.after_node(index, self._after([step]))])
        return [resource for link in links for resource in link]

    def _publish(self, packed: pulumi.Output[str]) -> None:
        values = packed.apply(lambda text: outputs(unpack_blueprint(text), show_secrets=True))
        plain = pulumi.Output.unsecret(values)
        self.version = plain["version"]
        self.management_urls = plain["management_urls"]
        self.ca = plain["ca"]
        self.amqp_urls = values["amqp_urls"]
        self.admin = values["admin"]
        self.services = values["services"]
        self.users = values["users"]
        self.load_balancer = values["load_balancer"]
        names = ("version", "management_urls", "ca", "amqp_urls", "admin", "services", "users")
        self.outputs = {name: getattr(self, name) for name in (*names, "load_balancer")}
        self.register_outputs({"version": self.version, "management_urls": self.management_urls})


def refusal(error: RabbitryError) -> pulumi.RunError:
    """The one kind of error that Pulumi shows without a traceback."""
    handover.report(exit_status=error.exit_status)
    return pulumi.RunError(str(error))


def _read(
    spec: ClusterSpec | Mapping[str, Any] | Path | Source,
) -> tuple[ClusterSpec, pulumi.Input[str], Path | None]:
    """The spec as far as it is known now, the whole of it packed, and its file."""
    if isinstance(spec, ClusterSpec):
        spec = spec.model_dump(exclude_unset=True, by_alias=True)
    if isinstance(spec, Mapping):
        late = LateValues(spec)
        known = _valid(Source(late.filled({})), warn=True)
        if not late.outputs:
            return known, pack(known), None
        return known, late.resolved(lambda data: pack(_valid(Source(data), warn=False))), None
    source = spec if isinstance(spec, Source) else Source.read(spec)
    known = _valid(source, warn=True)
    return known, pack(known), source.file


def _valid(source: Source, *, warn: bool) -> ClusterSpec:
    checked = checks.check(source)
    if checked.faults or checked.spec is None:
        from rabbitry.operations.drafting import all_faults

        raise BadInput(*all_faults(source, checked))
    if warn and (lines := checked.warnings + checked.advice):
        pulumi.log.warn("\n".join(str(line) for line in lines))
    return checked.spec
