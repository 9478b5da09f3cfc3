"""A live cluster's objects in the form that the shared rules read."""

import re
from dataclasses import replace

from rabbitry.plan.rules.findings import Hidden
from rabbitry.plan.rules.holdings import Holdings
from rabbitry.plan.topology import exports, names, policies
from rabbitry.plan.topology.objects import Key, Topology, ends_of
from rabbitry.spec.profiles import ProfileName
from rabbitry.verify.audit.snapshot import Row, Snapshot

_HELPER_NAMES = {
    "queue": re.compile(r".+\.(parked|retry\.[0-9]+)"),
    "exchange": re.compile(r"(to|reply)\..+|.+\.delay\.[0-9]+[a-z]+"),
}
_MADE_BY_PLUGINS = ("federation: ", "sharding: ", "mqtt-subscription-", "stomp-subscription-")


def holdings_of(live: Snapshot, profile: ProfileName, declared: Holdings | None) -> Holdings:
    topology, hidden = Topology(), {}
    for kind, listing in (
        ("vhost", "vhosts"),
        ("user", "users"),
        ("exchange", "exchanges"),
        ("queue", "queues"),
        ("binding", "bindings"),
        ("policy", "policies"),
        ("operator_policy", "operator-policies"),
        ("parameter", "parameters"),
    ):
        try:
            rows = live.rows(listing)
        except Hidden as reason:
            hidden[kind] = str(reason)
            continue
        for row in rows:
            _add(topology, kind, row)
    _mark_helpers(topology)
    _add_policies_not_yet_reported(topology)
    nodes = [node for node in live.rows("nodes") if "enabled_plugins" in node]
    if not nodes:
        hidden["plugin"] = "the nodes do not report their plugins"
    plugins = sorted({plugin for node in nodes for plugin in node["enabled_plugins"]})
    found = Holdings(topology, profile, live.overview.get("rates_mode"), plugins, hidden=hidden)
    return replace(found, config=declared.config) if declared else found


def _add(topology: Topology, kind: str, row: Row) -> None:
    """Without what lasts only as long as one client, and the default exchange's bindings."""
    if row.get("exclusive") or row.get("source") == "":
        return
    if kind == "parameter":
        if row["component"] != "operator_policy":
            topology.add(kind, row)
        return
    _, body = exports.canonical("policy" if kind == "operator_policy" else kind, row)
    key = topology.add(kind, body)
    if "effective_policy_definition" in row:
        topology.settings[key] = dict(row["effective_policy_definition"] or {})


def _mark_helpers(topology: Topology) -> None:
    """By name and shape, so that no cluster file is needed."""
    managed = {key.vhost for key, _ in topology.of("exchange") if key.name == names.DEAD}
    for key, body in topology.objects.items():
        if key.kind in _HELPER_NAMES:
            is_entrance = body["type"] == "x-consistent-hash" and body["internal"]
            is_added = is_entrance or _HELPER_NAMES[key.kind].fullmatch(key.name)
            is_own = key.name.startswith((names.OWN, *_MADE_BY_PLUGINS))
            if is_own or (is_added and key.vhost in managed):
                topology.helpers.add(key)
        elif key.kind == "binding":
            source, destination = ends_of(key)
            if topology.objects.get(source, {}).get("type") == "x-consistent-hash":
                topology.partitions.setdefault(destination, len(topology.partitions))


def _add_policies_not_yet_reported(topology: Topology) -> None:
    effective = policies.Effective(topology)
    for key, queue in topology.of("queue"):
        if key not in topology.settings:
            topology.settings[key] = effective.definition(key, queue["type"])


def key_of_queue(row: Row) -> Key:
    return Key("queue", row["vhost"], row["name"])
