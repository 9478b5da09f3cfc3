"""Everything that can be said about a cluster file from its text alone."""

from dataclasses import dataclass
from datetime import date

from rabbitry.errors import Fault
from rabbitry.plan import erlang_terms, rules, topology
from rabbitry.plan.listeners import LISTENERS
from rabbitry.spec import loading
from rabbitry.spec.cluster import MOST_NODES, ClusterSpec
from rabbitry.spec.source import Source
from rabbitry.spec.versions import Version

_OWN_CONF_KEYS = {
    "default_user": "set admin.username",
    "default_pass": "set admin.password",
    "default_vhost": "declare it under `vhosts`",
    "cluster_name": "set name",
    "cluster_formation.peer_discovery_backend": "set nodes",
    "cluster_formation.classic_config": "set nodes",
    "cluster_formation.discovery_retry_limit": "a blank node must never boot alone",
    "distribution.listener": "it follows the target",
    "management.listener": "set ports.management",
    "management.path_prefix": "it uses the API at /api",
} | {
    key.removesuffix(".default"): "set ports"
    for listener in LISTENERS.values()
    for key in listener.conf("address", 1)
}


@dataclass(frozen=True)
class Checked:
    spec: ClusterSpec | None
    """With faults, only the parts that could be read."""
    faults: list[Fault]
    warnings: list[Fault]
    advice: list[Fault]
    """What the rules found. `--strict` fails on these."""


def check(source: Source) -> Checked:
    spec, faults = loading.parse(source)
    if spec is None:
        return Checked(None, [source.locate(fault) for fault in faults], [], [])
    version = Version.parse(spec.version)
    is_whole = not faults
    faults += _settings_faults(spec)
    if not any(fault.path[:1] == ("vhosts",) for fault in faults):
        faults += topology.faults(spec, version)
    advice = rules.warnings(spec, version) if is_whole and not faults else []
    notes = [] if faults else topology.notes(spec, version)
    lists = (faults, _warnings(spec, version) + notes, advice)
    return Checked(spec, *([source.locate(fault) for fault in found] for found in lists))


def _settings_faults(spec: ClusterSpec) -> list[Fault]:
    faults = []
    hosts = spec.target.host_count
    if hosts is not None and spec.nodes not in (None, hosts):
        faults.append(Fault(("nodes",), f"is {spec.nodes}, but the target has {hosts} hosts"))
    if spec.node_count > MOST_NODES:
        faults.append(Fault(("target",), f"a cluster has at most {MOST_NODES} nodes"))
    balancer, kind = spec.load_balancer, spec.target.kind
    for key, owner in (("hosts", "ssh"), ("image", "docker")):
        if balancer and getattr(balancer, key) and kind != owner:
            faults.append(Fault(("load_balancer", key), f"is for the {owner} target"))
    if spec.khepri and not Version.parse(spec.version).has_stable_khepri:
        faults.append(Fault(("khepri",), "needs RabbitMQ 4; from 3.13 it would bar any upgrade"))
    if spec.admin.username in spec.accounts():
        faults.append(Fault(("admin", "username"), "a service or user has this name too"))
    for key in spec.broker.conf:
        faults += [
            Fault(("broker", "conf", key), f"rabbitry sets this key; {way}")
            for own, way in _OWN_CONF_KEYS.items()
            if key == own or key.startswith(f"{own}.")
        ]
    for application, entries in spec.broker.advanced.items():
        for key, value in entries.items():
            try:
                erlang_terms.term(value)
            except ValueError as error:
                faults.append(Fault(("broker", "advanced", application, key), str(error)))
    return faults


def _warnings(spec: ClusterSpec, version: Version) -> list[Fault]:
    warnings = [Fault(("version",), text) for text in version.support_warnings(date.today())]
    if spec.node_count % 2 == 0:
        count = spec.node_count
        text = f"{count} nodes survive no more failures than {count - 1}; use an odd number"
        warnings.append(Fault(("nodes",), text))
    if spec.broker.lazy_queues is not None and not version.has_lazy_mode:
        text = "has no effect: from RabbitMQ 3.12, classic queues always behave lazily"
        warnings.append(Fault(("broker", "lazy_queues"), text))
    return warnings
