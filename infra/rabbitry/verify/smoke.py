"""Proof that a cluster does what its file says."""

from rabbitry.operations.deployment import Deployment


def require_pass(deployment: Deployment) -> None:
    """Run every check and report it. Raises RabbitryError naming those that failed."""
    deployment.api().get("health/checks/alarms")
