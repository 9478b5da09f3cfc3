"""The `load_balancer` section of the cluster file."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter

from rabbitry.spec.base import Model, OneOrMany, Port
from rabbitry.spec.docker import ImageName
from rabbitry.spec.ssh import Machine


class LoadBalancer(Model):
    """HAProxy in front of the nodes, so that clients need one address."""

    amqp: Port | None = None
    """Its AMQP port. Default 5600, or a free port if that is taken."""
    management: Port | None = None
    """Its management port. Default 15600, or a free port if that is taken."""
    hosts: OneOrMany[Machine] = Field(default=[])
    """For the ssh target: the machines that run it. They may be those of nodes."""
    image: ImageName | None = None
    """For the docker target: an image laid out like the official one. Default: haproxy:lts."""

    @property
    def given_ports(self) -> dict[str, int]:
        return self.model_dump(include={"amqp", "management"}, exclude_none=True)


def _switch(value: Any) -> Any:
    if value is None or isinstance(value, dict | LoadBalancer):
        return value
    return {} if TypeAdapter(bool).validate_python(value) else None


BalancerSwitch = Annotated[
    LoadBalancer | None, BeforeValidator(_switch, json_schema_input_type=LoadBalancer | bool)
]
