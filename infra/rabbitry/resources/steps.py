"""The resources that do the work. Each runs when Preflight gives it a new epoch."""

from typing import Any

import pulumi
from pulumi import dynamic

from rabbitry import handover
from rabbitry.errors import RabbitryError
from rabbitry.resources.packing import unpack_blueprint
from rabbitry.resources.preflight import Preflight
from rabbitry.resources.provider import Provider


class StepProvider(Provider):
    """A failed or interrupted step keeps its old epoch, and so runs again."""

    def diff(self, _id: str, olds: dict[str, Any], news: dict[str, Any]) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=olds.get("epoch") != news.get("epoch"))

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["step"], _perform(props))

    def update(
        self, _id: str, _olds: dict[str, Any], news: dict[str, Any]
    ) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_perform(news))


def _perform(inputs: dict[str, Any]) -> dict[str, Any]:
    from rabbitry.operations import install, membership, node, preflight, topology
    from rabbitry.operations.deployment import Deployment

    deployment = Deployment(unpack_blueprint(inputs["blueprint"]))
    nodes = {preflight.node_step(index): each for index, each in enumerate(deployment.nodes)}
    try:
        match inputs["step"]:
            case preflight.INSTALL:
                install.install(deployment)
            case preflight.MEMBERSHIP:
                membership.settle(deployment)
            case preflight.TOPOLOGY:
                topology.apply(deployment)
            case preflight.SMOKE:
                from rabbitry.verify import smoke

                smoke.require_pass(deployment)
            case step:
                node.converge(deployment, nodes[step])
    except RabbitryError as error:
        handover.report(exit_status=error.exit_status)
        raise RabbitryError(str(error)) from None
    return dict(inputs)


class Step(dynamic.Resource, module="rabbitry", name="Step"):
    blueprint: pulumi.Output[str]
    """As it was when the step last ran."""

    def __init__(
        self, cluster: str, step: str, preflight: Preflight, opts: pulumi.ResourceOptions
    ) -> None:
        inputs = {
            "step": step,
            "epoch": preflight.epochs.apply(lambda epochs: epochs.get(step, "")),
            "blueprint": preflight.blueprint,
        }
        secret = pulumi.ResourceOptions(additional_secret_outputs=["blueprint"])
        super().__init__(StepProvider(), f"{cluster}-{step}", inputs, opts.merge(secret))
