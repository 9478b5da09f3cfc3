"""The cluster that a stack holds."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from rabbitry.cli.engine import Engine, no_cluster
from rabbitry.cli.workspace import workspace_to_read
from rabbitry.errors import RabbitryError

if TYPE_CHECKING:
    from rabbitry.operations.deployment import Deployment
    from rabbitry.plan.blueprint import Blueprint


def open_deployment(stack: str, file: Path | None) -> "Deployment":
    """As the latest `up` wanted it."""
    latest, _ = _blueprints(stack, file)
    from rabbitry.operations.deployment import Deployment

    return Deployment(latest)


def blueprint_in_force(stack: str, file: Path | None) -> "Blueprint":
    """The one whose logins work, also after an `up` that was cut short."""
    latest, applied = _blueprints(stack, file)
    if applied is None:
        raise RabbitryError(f"the stack {stack} has no logins yet; `rabbitry up` finishes it")
    if applied.admin == latest.admin:
        return applied
    from rabbitry.broker.management import Management
    from rabbitry.operations.deployment import Deployment

    deployment = Deployment(latest)
    try:
        endpoint = deployment.endpoint(deployment.answering_node(), "management", latest.admin)
        Management(endpoint).get("whoami")
    except RabbitryError:
        return applied
    return latest


def _blueprints(stack: str, file: Path | None) -> tuple["Blueprint", "Blueprint | None"]:
    """The latest, and the last whose topology was applied."""
    engine = Engine(workspace_to_read(stack, file))
    with ThreadPoolExecutor(1) as pool:
        export = pool.submit(engine.resources)
        # This loads while Pulumi derives the key from the passphrase.
        from rabbitry.resources.packing import unpack_blueprint

    def stored(suffix: str, side: str) -> "Blueprint | None":
        found = [
            json.loads(resource[side]["blueprint"]["plaintext"])
            for resource in export.result()
            if "dynamic/rabbitry:" in resource["type"] and resource["urn"].endswith(suffix)
        ]
        if len(found) > 1:
            raise RabbitryError("the commands work on a stack with one cluster; this has several")
        return unpack_blueprint(found[0]) if found else None

    latest = stored("-preflight", "inputs")
    if latest is None:
        raise no_cluster(engine.workspace)
    return latest, stored("-topology", "outputs")
