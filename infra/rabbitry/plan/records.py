"""What rabbitry notes on each node, so that the nodes alone tell what state they are in."""

from collections.abc import Mapping

from rabbitry.plan.blueprint import Blueprint, Placement, Secrets
from rabbitry.spec.base import Model

IDENTITY = "cluster.json"
FORMATION = "formed.json"
HOLD = "drained"
"""Not empty while the operator wants the node drained."""


class Identity(Model):
    """Whose node this is, and enough to rebuild a lost stack."""

    id: str
    name: str
    stack: str
    placement: Placement
    secrets: Secrets

    @classmethod
    def of(cls, blueprint: Blueprint) -> "Identity":
        # Supplied passwords may open other things too, and a CA's key belongs on no node.
        logins = blueprint.secrets.logins
        generated = {account: found for account, found in logins.items() if found[-1].generated}
        kept = {"logins": generated, "certificates": None}
        return cls(
            id=blueprint.id,
            name=blueprint.spec.name,
            stack=blueprint.stack,
            placement=blueprint.placement,
            secrets=blueprint.secrets.model_copy(update=kept),
        )

    @classmethod
    def among(cls, files: Mapping[str, str]) -> "Identity | None":
        return cls.model_validate_json(files[IDENTITY]) if IDENTITY in files else None

    @classmethod
    def version_among(cls, files: Mapping[str, str]) -> str | None:
        """The release that preflight last let through."""
        identity = cls.among(files)
        return identity.placement.version if identity else None


class Formation(Model):
    """The cluster as it was when it was last seen whole."""

    version: str
    members: list[str]
    feature_flags: str = "enable"
    khepri: bool = False

    @classmethod
    def among(cls, files: Mapping[str, str]) -> "Formation | None":
        return cls.model_validate_json(files[FORMATION]) if FORMATION in files else None
