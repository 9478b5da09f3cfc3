"""What a broker holds, as the cluster file says it."""

from pydantic import Field

from rabbitry.spec.base import Model


class Vhost(Model):
    """A virtual host."""


class TopologySpec(Model):
    """The top-level keys about topology."""

    vhosts: dict[str, Vhost] = Field(default={})
    """Virtual hosts, by name."""

    def accounts(self) -> dict[str, str | None]:
        """Each service and user that logs in by password, with the one supplied, if any."""
        return {}

    def service_vhosts(self) -> dict[str, str]:
        """Each service, with the vhost that its URLs name."""
        return {}
