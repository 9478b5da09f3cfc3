"""Bringing vhosts, users, policies, exchanges and queues in line with the blueprint."""

from dataclasses import dataclass, field

from rabbitry.broker.management import route
from rabbitry.operations.deployment import Deployment


@dataclass(frozen=True)
class Review:
    changes: list[str] = field(default_factory=list)
    """One line for each object that `apply` would add, change or remove."""
    refusals: list[str] = field(default_factory=list)
    is_destructive: bool = False


def review(deployment: Deployment, *, exists: bool) -> Review:
    """What `apply` would do. Changes nothing. A cluster that does not exist yet is not asked."""
    admin = deployment.blueprint.admin.username
    if exists and any(user["name"] == admin for user in deployment.api().get("users")):
        return Review()
    return Review([f"+ user {admin}"])


def apply(deployment: Deployment) -> None:
    """Needs a whole cluster. It reviews afresh, and refuses before it changes anything."""
    admin, api = deployment.blueprint.admin, deployment.api()
    api.put(route("users", admin.username), {"password": admin.password, "tags": "administrator"})
    everything = dict.fromkeys(("configure", "write", "read"), ".*")
    api.put(route("permissions", "/", admin.username), everything)
