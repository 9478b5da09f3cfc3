"""Inspecting a live cluster, whoever made it, without changing it."""

from collections.abc import Collection
from dataclasses import dataclass

from rabbitry.broker.management import Management
from rabbitry.plan import rules, topology
from rabbitry.plan.rules.findings import Outcome
from rabbitry.plan.rules.holdings import Holdings
from rabbitry.progress import some_of
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.profiles import ProfileName
from rabbitry.spec.rules import EVERYWHERE, RULES
from rabbitry.spec.versions import Version
from rabbitry.verify.audit import clients, objects, state
from rabbitry.verify.audit.snapshot import Snapshot

_ABOUT_NO_VHOST = ("detailed-stats", "connection-churn", "channel-churn")


@dataclass(frozen=True)
class Report:
    cluster: str
    version: str
    profile: ProfileName
    outcome: Outcome
    silenced: list[str]

    @property
    def passed(self) -> list[str]:
        others = {*self.outcome.findings, *self.outcome.not_checked, *self.silenced}
        return [rule for rule in RULES if rule not in others]


def audit(
    api: Management,
    spec: ClusterSpec | None,
    profile: ProfileName | None = None,
    silenced: Collection[str] = (),
) -> Report:
    live = Snapshot(api)
    declared = None
    if spec:
        version = Version.parse(spec.version)
        declared = Holdings.of_file(spec, version, topology.expand(spec, version))
    profile = profile or (spec.profile if spec else "ha")
    allowed = clients.FINE_FOR_THROUGHPUT if profile == "throughput" else ()
    silence = (spec.silence if spec else {}) | {
        rule: [EVERYWHERE] for rule in (*silenced, *allowed)
    }
    holdings = objects.holdings_of(live, profile, declared)
    outcome = Outcome()
    outcome.add(rules.SHARED, holdings, silence)
    outcome.add(state.RULES, state.Cluster(live, holdings, declared), silence)
    outcome.add(clients.RULES, live, silence)
    off = [rule for rule in RULES if EVERYWHERE in silence.get(rule, ())]
    if closed := live.hidden_vhosts:
        reason = f"{live.login} has no permission in the vhosts {some_of(closed)}"
        for rule in RULES:
            if rule not in (*_ABOUT_NO_VHOST, *off):
                outcome.not_checked.setdefault(rule, reason)
    overview = live.overview
    return Report(overview["cluster_name"], overview["rabbitmq_version"], profile, outcome, off)
