"""From a spec and what the stack held before, to the next blueprint."""

import secrets
from pathlib import PurePosixPath

from pydantic import Field

from rabbitry.broker import schema
from rabbitry.errors import BadInput, Fault, RabbitryError
from rabbitry.operations import adoption
from rabbitry.plan import credentials, node_files
from rabbitry.plan.blueprint import Blueprint, Node, Placement, Secrets
from rabbitry.plan.checks import Checked
from rabbitry.plan.listeners import LISTENERS
from rabbitry.spec.base import Model
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.source import Source
from rabbitry.spec.versions import Version
from rabbitry.targets import target_of
from rabbitry.targets.runtime import pinned_version


class Request(Model):
    """What one run should do beyond the file."""

    rotate: list[str] = Field(default=[])
    retire: list[str] = Field(default=[])
    adopt: bool = False
    cluster_id: str | None = None


def draft(
    spec: ClusterSpec, stack: str, previous: Blueprint | None, request: Request
) -> Blueprint:
    if request.adopt:
        if previous:
            raise RabbitryError("this stack has its cluster; `adopt` is for one that was lost")
        previous = adoption.found_blueprint(spec, stack, request.cluster_id)
    if previous:
        _require_same_cluster(spec, previous)
    cluster_id = previous.id if previous else secrets.token_hex(4)
    faults = settings_faults(spec, previous)
    try:
        placement = _placed(spec, cluster_id, previous)
    except BadInput as error:
        faults += error.faults
    if faults:
        raise BadInput(*dict.fromkeys(faults))
    kept = credentials.kept_or_generated(spec, previous.secrets if previous else None)
    if spec.active_tls:
        from rabbitry.plan.certificates import kept_or_issued

        shared = [front.client_host for front in placement.balancers]
        names = {node.name: {node.client_host, *shared} for node in placement.nodes}
        before = previous.secrets.certificates if previous else None
        issued = kept_or_issued(spec.name, spec.active_tls, names, before)
        kept = kept.model_copy(update={"certificates": issued})
    nodes = [*previous.nodes, *previous.departing] if previous else []
    fronts = [*previous.placement.balancers, *previous.departing_balancers] if previous else []
    return Blueprint(
        id=cluster_id,
        stack=stack,
        spec=spec,
        placement=placement,
        secrets=credentials.retired(
            spec, credentials.rotated(spec, kept, request.rotate), request.retire
        ),
        departing=_no_longer_among(nodes, placement.nodes),
        departing_balancers=_no_longer_among(fronts, placement.balancers),
    )


def _placed(spec: ClusterSpec, cluster_id: str, previous: Blueprint | None) -> Placement:
    target = target_of(spec)
    placement = target.place(spec, cluster_id, previous)
    fronts = spec.load_balancer and target.place_balancers(spec, placement, cluster_id, previous)
    return placement.model_copy(update={"balancers": fronts or []})


def _no_longer_among(earlier: list[Node], staying: list[Node]) -> list[Node]:
    return [node for node in earlier if all(node.name != other.name for other in staying)]


def _require_same_cluster(spec: ClusterSpec, previous: Blueprint) -> None:
    for key, old, new in (
        ("name", previous.spec.name, spec.name),
        ("target", previous.spec.target.kind, spec.target.kind),
    ):
        if old != new:
            raise RabbitryError(
                f"{key} cannot change from {old} to {new}: that is another cluster, without this "
                "one's data. Use another stack, or run `rabbitry down` first"
            )


def settings_faults(spec: ClusterSpec, previous: Blueprint | None = None) -> list[Fault]:
    """What the broker's own schema rejects, where that can be asked without touching a node."""
    if not schema.needs_checking(spec) or (previous and _same_settings(spec, previous.spec)):
        return []
    try:
        toolbox = target_of(spec).toolbox(spec, previous)
        files = sample_files(spec, pinned_version(spec, previous))
    except BadInput as error:
        return error.faults
    return schema.settings_faults(toolbox, spec, files) if toolbox else []


def _same_settings(spec: ClusterSpec, other: ClusterSpec) -> bool:
    keys = ("version", "target", "broker", "templates")
    return all(getattr(spec, key) == getattr(other, key) for key in keys)


def sample_files(spec: ClusterSpec, version: str) -> dict[str, str]:
    """A first node's files with stand-ins for names and secrets, and with no certificates."""
    ports = {name: LISTENERS[name].port for name in ("amqp", "management")}
    ports |= spec.ports.model_dump(exclude_none=True)
    nodes = [
        Node(name=f"rabbit@node{n}", label=f"node{n}", client_host=f"node{n}", ports=ports)
        for n in range(1, spec.node_count + 1)
    ]
    blueprint = Blueprint(
        id="sample",
        stack="sample",
        spec=spec,
        placement=Placement(version=str(Version.parse(version)), nodes=nodes),
        secrets=Secrets(cookie="generated", operator_password="generated", logins={}),
    )
    return node_files.broker_files(blueprint, nodes[0], PurePosixPath("/var/lib/rabbitmq"))


def all_faults(source: Source, checked: Checked) -> list[Fault]:
    """The faults in the text, and with them those that only the broker's schema finds."""
    spec = checked.spec
    misread = {fault.path[0] for fault in checked.faults if fault.path} & {"version", "target"}
    found = settings_faults(spec) if spec and not misread else []
    known = {fault.path for fault in checked.faults}
    return checked.faults + [source.locate(fault) for fault in found if fault.path not in known]
