"""Advice on what is valid but unwise. `check` and `audit` share these rules."""

from rabbitry.errors import Fault, KeyPath
from rabbitry.plan.rules import broker_use, exchanges, naming, policy_use, queues
from rabbitry.plan.rules.findings import Finding, Outcome
from rabbitry.plan.rules.holdings import Holdings
from rabbitry.plan.topology import Key, Topology, expand
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.rules import RULES
from rabbitry.spec.versions import Version

SHARED = {
    "naming": naming.off_convention,
    "id-in-name": naming.id_in_name,
    "many-priorities": queues.many_priorities,
    "detailed-stats": broker_use.detailed_stats,
    "unreplicated-queue": queues.unreplicated,
    "transient-queue": queues.transient,
    "unbounded-queue": queues.unbounded,
    "many-header-bindings": exchanges.many_header_bindings,
    "wide-fan-out": exchanges.wide_fan_out,
    "unused-plugin": broker_use.unused_plugin,
    "shadowed-policy": policy_use.shadowed,
    "skipped-policy": policy_use.skipped,
    "at-most-once-dead-letter": queues.at_most_once_dead_letter,
}
_EXAMPLES = 3


def warnings(spec: ClusterSpec, version: Version) -> list[Fault]:
    """One for each rule that finds something, placed at the first object that it names."""
    topology, outcome = expand(spec, version), Outcome()
    outcome.add(SHARED, Holdings.of_file(spec, version, topology), spec.silence)
    return [
        Fault(_place(spec, topology, findings[0]), _message(rule_id, findings))
        for rule_id, findings in outcome.findings.items()
    ]


def _place(spec: ClusterSpec, topology: Topology, finding: Finding) -> KeyPath:
    match finding.kind:
        case "plugin":
            return ("broker", "plugins", spec.broker.plugins.index(f"rabbitmq_{finding.name}"))
        case "setting":
            return ("broker", finding.name)
    key = Key(finding.kind, finding.vhost or "", finding.name)
    return topology.origins.get(key, ("vhosts", key.vhost))


def _message(rule_id: str, findings: list[Finding]) -> str:
    rule = RULES[rule_id]
    examples = ", ".join(
        f"{each.label} ({each.detail})" if each.detail else each.label
        for each in findings[:_EXAMPLES]
    )
    if len(findings) > _EXAMPLES:
        examples += f" and {len(findings) - _EXAMPLES:,} more"
    return f"[{rule_id}] {rule.problem}: {examples}. Why: {rule.reason}. Fix: {rule.fix}"
