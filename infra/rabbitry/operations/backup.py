"""Saving a cluster's definitions to a file, and loading them again."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from rabbitry.operations.deployment import Deployment
from rabbitry.progress import log


def save(deployment: Deployment, file: Path | None = None, reason: str = "manual") -> Path:
    """They hold password hashes, so the file is for its owner alone."""
    definitions = deployment.api().get("definitions", seconds=600)
    if file is None:
        name = f"{deployment.spec.name}-{deployment.blueprint.id}"
        folder = platformdirs.user_state_path("rabbitry") / "backups" / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{reason}.json"
    descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
        os.fchmod(descriptor, 0o600)
        json.dump(definitions, stream)
    log.info("saved the definitions to %s", file)
    return file
