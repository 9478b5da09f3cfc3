"""Reaching running nodes again once their certificates have expired."""

from rabbitry.broker import tools
from rabbitry.concurrency import in_parallel, wait_until_clear
from rabbitry.errors import RabbitryError
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.survey import Survey
from rabbitry.plan import tls_files
from rabbitry.plan.blueprint import Node
from rabbitry.progress import log
from rabbitry.targets.host import Observation

_SECONDS_BETWEEN_ERLANGS_LOOKS = 120


def has_expired(seen: Observation) -> bool:
    if not (seen.running and seen.files.get(tls_files.KEY_PAIR)):
        return False
    from rabbitry.plan import certificates

    return certificates.has_expired(seen.files[tls_files.KEY_PAIR])


def renewable(deployment: Deployment, survey: Survey) -> list[Node]:
    """With another CA, the full stop that this takes renews them too."""
    wanted = deployment.blueprint.secrets.certificates
    return [
        node
        for node in deployment.nodes
        if wanted
        and has_expired(seen := survey.seen[node.name])
        and seen.files.get(tls_files.CA) == wanted.ca
    ]


def renew(deployment: Deployment, survey: Survey) -> None:
    """All at once and before any gate, which could ask none of them."""
    in_parallel(lambda node: _renew(deployment, node), renewable(deployment, survey))


def _renew(deployment: Deployment, node: Node) -> None:
    host = deployment.host(node)
    pair = tls_files.files(deployment.blueprint, node, host.home)[tls_files.KEY_PAIR]
    log.info("renewing the expired certificate of %s; that takes up to two minutes", node.label)
    host.write_files({tls_files.KEY_PAIR: pair})

    def obstacle() -> str | None:
        try:
            tools.evaluate(host, "reload_certificates")
        except RabbitryError:
            return f"{node.label} has yet to notice its new certificate"
        return None

    wait_until_clear(obstacle, _SECONDS_BETWEEN_ERLANGS_LOOKS + deployment.patience, interval=2)
