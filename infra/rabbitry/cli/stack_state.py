"""The cluster that a stack holds."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from rabbitry.cli.engine import Engine, no_cluster
from rabbitry.cli.workspace import Workspace

if TYPE_CHECKING:
    from rabbitry.operations.deployment import Deployment

LATEST, APPLIED = "-preflight", "-topology"


def open_deployment(stack: str, file: Path | None, as_of: str = LATEST) -> "Deployment":
    """As the latest `up` wanted it, or with APPLIED as its logins last reached the broker."""
    engine = Engine(Workspace(stack, file))
    engine.setting  # noqa: B018 - its refusals belong to this thread
    with ThreadPoolExecutor(1) as pool:
        export = pool.submit(engine.resources)
        # These load while Pulumi derives the key from the passphrase.
        from rabbitry.operations.deployment import Deployment
        from rabbitry.resources.packing import unpack_blueprint

    for resource in export.result():
        if "dynamic/rabbitry:" in resource["type"] and resource["urn"].endswith(as_of):
            side = resource["inputs" if as_of == LATEST else "outputs"]
            packed = json.loads(side["blueprint"]["plaintext"])
            return Deployment(unpack_blueprint(packed))
    raise no_cluster(engine.workspace)
