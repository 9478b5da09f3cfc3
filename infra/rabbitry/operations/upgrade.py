"""What must hold before nodes move to another release, and what follows once they have."""

from rabbitry.broker import tools
from rabbitry.broker.management import Management, route
from rabbitry.concurrency import wait_until_clear
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.survey import Survey
from rabbitry.plan import topology
from rabbitry.plan.blueprint import Node
from rabbitry.plan.records import Identity
from rabbitry.progress import log, some_of
from rabbitry.spec.versions import Version

_KHEPRI = "khepri_db"


def is_wanted(deployment: Deployment, survey: Survey) -> bool:
    """Whether the blueprint names another release than the cluster was last whole on."""
    recorded = {formation.version for formation in survey.formations}
    started = {Identity.version_among(seen.files) for seen in survey.seen.values()}
    return survey.was_formed and (recorded | started) - {None} != {
        str(deployment.blueprint.version)
    }


def refusals(deployment: Deployment, survey: Survey) -> list[str]:
    """Judged by what runs, not what was tried: reverting a failed upgrade is no downgrade."""
    wanted = deployment.blueprint.version
    answering = [
        node
        for node in deployment.known_nodes
        if node.name in survey.views and not survey.views[node.name].is_locked
    ]
    running = [(node, _running_version(deployment.api(node))) for node in answering]
    recorded = [Version.parse(formation.version) for formation in survey.formations]
    versions = [version for _, version in running] + recorded
    oldest, newest = min(versions), max(versions)
    if wanted < newest:
        return [
            f"RabbitMQ {newest} has run on this cluster's data, and there is no way down to "
            f"{wanted}. Set `version` to {newest}, or move the clients to a new cluster"
        ]
    if oldest.series == wanted.series:
        return []
    if stops := oldest.series_on_the_way_to(wanted):
        return [f"{oldest} cannot go straight to {wanted}; go through {', then '.join(stops)}"]
    if old := [node for node, version in running if version.series != wanted.series]:
        return _obstacles(deployment, old[0], oldest)
    was_cleared = any(Identity.version_among(s.files) == str(wanted) for s in survey.seen.values())
    if was_cleared:
        return []
    return [f"an upgrade is checked on a running cluster: run `up` on {oldest} first"]


def _running_version(api: Management) -> Version:
    return Version.parse(api.get("overview", disable_stats="true")["rabbitmq_version"])


def _obstacles(deployment: Deployment, node: Node, current: Version) -> list[str]:
    wanted, api = deployment.blueprint.version, deployment.api(node)
    first = f"and run `up` on {current} first"
    found = []
    flags = _flags(api)
    if waiting := _disabled_stable_flags(api):
        found.append(
            f"feature flags are off: {some_of(waiting)}. Remove `feature_flags: hold` {first}"
        )
    on_khepri = flags.get(_KHEPRI) == "enabled"
    if on_khepri and not current.has_stable_khepri:
        found.append(
            f"{current} with Khepri cannot be upgraded; move the clients to a new cluster"
        )
    if not (on_khepri or wanted.has_mnesia):
        found.append(f"{wanted} has no Mnesia. Set `khepri: true` {first}")
    if not wanted.has_mirroring and (mirroring := _mirroring_policies(api)):
        found.append(
            f"{wanted} does not boot while these policies mirror queues: {some_of(mirroring)}. "
            f"Move the queues to quorum with `rabbitry migrate`, remove the policies {first}"
        )
    if wanted.has_default_delivery_limit and not current.has_default_delivery_limit:
        # The file's own parking queues are given an unlimited policy after the upgrade.
        declared = topology.expand(deployment.spec, wanted).objects
        queues = tools.evaluate(deployment.host(node), "unprotected_queues")
        if exposed := [
            f"{vhost}/{name}"
            for vhost, name in queues
            if topology.Key("queue", vhost, name) not in declared
        ]:
            found.append(
                f"{wanted} drops a message after 20 deliveries from a quorum queue with no "
                f"dead-letter exchange. Give these one, or a delivery limit: {some_of(exposed)}"
            )
    if current.has_deprecated_features:
        for feature in api.get("deprecated-features/used"):
            log.warning("a deprecated feature is in use: %s", feature["name"])
    return found


def _mirroring_policies(api: Management) -> list[str]:
    policies = api.get("policies") + api.get("operator-policies")
    return [f"{p['vhost']}/{p['name']}" for p in policies if "ha-mode" in p["definition"]]


def _flags(api: Management) -> dict[str, str]:
    return {flag["name"]: flag["state"] for flag in api.get("feature-flags")}


def _disabled_stable_flags(api: Management) -> list[str]:
    return [
        flag["name"]
        for flag in api.get("feature-flags")
        if flag["state"] == "disabled"
        and flag["stability"] == "stable"
        and flag["name"] != _KHEPRI
    ]


def _await_current_queues(deployment: Deployment) -> None:
    """A quorum queue takes up its new state machine some seconds after the last node is back.

    With the new flags on before that, it confirms publishes and discards them
    (rabbitmq/rabbitmq-server#17504).
    """

    def outdated() -> str | None:
        queues = tools.evaluate(deployment.host(deployment.nodes[0]), "outdated_queues")
        return (
            f"these queues have yet to move to the new release: {some_of(queues)}"
            if queues
            else None
        )

    if reason := outdated():
        log.info("waiting: %s", reason)
        wait_until_clear(outdated, deployment.patience, interval=0.5)


def enable_feature_flags(deployment: Deployment) -> None:
    """One by one: `enable_feature_flag all` would move to Khepri unasked."""
    spec, api = deployment.spec, deployment.api()
    names = _disabled_stable_flags(api) if spec.feature_flags == "enable" else []
    if spec.khepri and _flags(api).get(_KHEPRI) == "disabled":
        names.append(_KHEPRI)
    if names:
        _await_current_queues(deployment)
        log.info("enabling feature flags: %s", some_of(names))
    for name in names:
        api.request("PUT", route("feature-flags", name, "enable"), {}, seconds=deployment.patience)
