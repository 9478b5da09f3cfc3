"""The first resource. It holds the blueprint, makes every refusal and hands out the work.

All of that happens in `check`, whose results are known in previews and kept as the next `olds`.
"""

import secrets
from pathlib import Path
from typing import Any

import pulumi
from pulumi import dynamic
from pulumi.runtime.rpc import UNKNOWN

from rabbitry import handover
from rabbitry.errors import BadInput, RabbitryError
from rabbitry.progress import log
from rabbitry.resources.packing import pack, unpack, unpack_blueprint
from rabbitry.resources.provider import Provider
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.source import Source

_KEPT = ("blueprint", "epochs", "order")
_DEPARTING = ("departing", "departing_balancers")
_MOST_LINES = 200


def _is_unknown(value: object) -> bool:
    """Some releases of the SDK hand providers an object, and others a marker text."""
    return value == UNKNOWN or pulumi.contains_unknowns(value)


class PreflightProvider(Provider):
    def check(self, olds: dict[str, Any], news: dict[str, Any]) -> dynamic.CheckResult:
        if _is_unknown(news["spec"]):
            log.info("the hosts are not known yet; they are checked during `up`")
            return dynamic.CheckResult(dict.fromkeys(_KEPT, UNKNOWN), [])
        try:
            return dynamic.CheckResult(_planned(olds, news), [])
        except RabbitryError as error:
            handover.report(exit_status=error.exit_status)
            reasons = str(error).splitlines()
            if isinstance(error, BadInput) and news.get("file"):
                source = Source.read(Path(news["file"]))
                reasons = [str(source.locate(fault)) for fault in error.faults]
            # Naming a property here would print its value.
            return dynamic.CheckResult({}, [dynamic.CheckFailure("", "\n".join(["", *reasons]))])

    def diff(self, _id: str, olds: dict[str, Any], news: dict[str, Any]) -> dynamic.DiffResult:
        if _is_unknown(news["blueprint"]):
            return dynamic.DiffResult(changes=True)
        changed = any(olds[key] != news[key] for key in ("epochs", "order"))
        changed = changed or not _same_but_for_departed(olds["blueprint"], news["blueprint"])
        return dynamic.DiffResult(changes=changed or bool(olds.get("drift")))

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult(unpack_blueprint(props["blueprint"]).id, dict(props))

    def update(
        self, _id: str, _olds: dict[str, Any], news: dict[str, Any]
    ) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(dict(news))

    def read(self, id_: str, props: dict[str, Any]) -> dynamic.ReadResult:
        from rabbitry.operations import preflight
        from rabbitry.operations.deployment import Deployment
        from rabbitry.operations.survey import Survey

        deployment = Deployment(unpack_blueprint(props["blueprint"]))
        found = preflight.assess(deployment, Survey.take(deployment))
        drift = (found.refusals + found.changes)[:_MOST_LINES]
        for line in drift:
            log.info("drift: %s", line)
        kept = {key: value for key, value in props.items() if key != "drift"}
        return dynamic.ReadResult(id_, kept | ({"drift": drift} if drift else {}))

    def delete(self, _id: str, props: dict[str, Any]) -> None:
        from rabbitry.operations import install
        from rabbitry.operations.deployment import Deployment

        install.uninstall(Deployment(unpack_blueprint(props["blueprint"])))


def _same_but_for_departed(old: str, new: str) -> bool:
    """The `up` after a scale-in only notices that the nodes are gone, which is no change."""
    if old == new:
        return True
    staying = {key: getattr(unpack_blueprint(new), key) for key in _DEPARTING}
    return pack(unpack_blueprint(old).model_copy(update=staying)) == new


def _planned(olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
    # The program's process loads this module too, and needs none of these.
    from rabbitry.operations import balancing, departure, drafting, preflight
    from rabbitry.operations.deployment import Deployment
    from rabbitry.operations.survey import Survey
    from rabbitry.plan.outputs import outputs

    spec = ClusterSpec.model_validate_json(unpack(news["spec"]))
    previous = unpack_blueprint(olds["blueprint"]) if olds.get("blueprint") else None
    request = drafting.Request.model_validate(handover.request())
    deployment = Deployment(drafting.draft(spec, news["stack"], previous, request))
    survey = Survey.take(deployment)
    found = preflight.assess(deployment, survey)
    if found.refusals:
        raise RabbitryError("\n".join(found.refusals))
    _announce(found.changes, is_preview=news["is_preview"])
    handover.report(outputs=outputs(deployment.blueprint, show_secrets=False))
    still_departing = {
        "departing": departure.remaining(deployment, survey),
        "departing_balancers": balancing.remaining(deployment),
    }
    epoch = secrets.token_hex(4)
    indexes = range(len(found.turns))
    earlier = [int(index) for index in olds.get("order", []) if int(index) in indexes]
    order = sorted(dict.fromkeys([*earlier, *indexes]), key=lambda index: found.turns[index])
    return {
        "blueprint": pack(deployment.blueprint.model_copy(update=still_departing)),
        "epochs": olds.get("epochs", {}) | dict.fromkeys(found.steps, epoch),
        "order": order,
    }


def _announce(changes: list[str], *, is_preview: bool) -> None:
    """Each line costs a message through the engine, so an `up` leaves out most additions."""
    shown = [
        line
        for number, line in enumerate(changes)
        if is_preview or number < _MOST_LINES or not line.startswith("+")
    ]
    if hidden := len(changes) - len(shown):
        shown.append(f"+ {hidden:,} more; a preview names them all")
    if shown:
        log.info("%s", "\n".join(shown))


class Preflight(dynamic.Resource, module="rabbitry", name="Preflight"):
    blueprint: pulumi.Output[str]
    epochs: pulumi.Output[dict[str, str]]
    """By step. A new one makes that step run."""
    order: pulumi.Output[list[float]]
    """The nodes' indexes, in the order in which they are worked on."""

    def __init__(
        self, name: str, spec: pulumi.Input[str], file: Path | None, opts: pulumi.ResourceOptions
    ) -> None:
        inputs = {
            "spec": pulumi.Output.secret(spec),
            "is_preview": pulumi.runtime.is_dry_run(),
            "file": str(file or ""),
            "stack": f"{pulumi.get_project()}/{pulumi.get_stack()}",
            # `check` fills these in. The engine keeps a value secret if its key came in as one.
            "blueprint": pulumi.Output.secret(""),
            "epochs": None,
            "order": None,
        }
        secret = pulumi.ResourceOptions(additional_secret_outputs=["blueprint"])
        super().__init__(PreflightProvider(), name, inputs, opts.merge(secret))
