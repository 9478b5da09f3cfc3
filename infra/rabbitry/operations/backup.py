"""Saving a cluster's definitions to a file, and loading them again."""

import json
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from rabbitry.errors import BadInput
from rabbitry.operations.deployment import Deployment
from rabbitry.plan.topology import exports, names
from rabbitry.plan.topology.objects import KINDS, Body, Key
from rabbitry.private_files import write_private
from rabbitry.progress import log
from rabbitry.spec.definitions import read_definitions
from rabbitry.spec.names import account_of

_OF_USERS = ("user", "permission", "topic_permission")
_OBJECTS_PER_REQUEST = 2000


def save(deployment: Deployment, file: Path | None = None, reason: str = "manual") -> Path:
    """They hold password hashes, so the file is for its owner alone."""
    definitions = deployment.api().get("definitions", seconds=600)
    if file is None:
        name = f"{deployment.spec.name}-{deployment.blueprint.id}"
        folder = platformdirs.user_state_path("rabbitry") / "backups" / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{reason}.json"
    write_private(file, json.dumps(definitions))
    log.info("saved the definitions to %s", file)
    return file


def missing(deployment: Deployment, file: Path) -> dict[Key, Body]:
    """The objects of a backup that the cluster lacks, each after those that it needs."""
    document = read_definitions(file)
    try:
        saved = exports.topology_of(document).objects
    except (KeyError, TypeError, ValueError, AttributeError):
        saved = {}
    if not any(key.kind == "vhost" for key in saved):
        raise BadInput(f"{file} is not a backup of a whole cluster's definitions")
    live = exports.topology_of(deployment.api().get("definitions", seconds=600)).objects
    accounts = deployment.blueprint.secrets.logins

    def is_wanted(key: Key) -> bool:
        # An earlier login of an account was retired on purpose.
        is_login = key.kind in _OF_USERS and account_of(key.name) in accounts
        is_retired = is_login and Key("user", "", key.name) not in live
        return key not in live and key.name != names.LEDGER and not is_retired

    wanted = sorted(filter(is_wanted, saved), key=lambda key: KINDS.index(key.kind))
    return {key: saved[key] for key in wanted}


def restore(deployment: Deployment, objects: dict[Key, Body]) -> None:
    listed = list(objects.items())
    for start in range(0, len(listed), _OBJECTS_PER_REQUEST):
        document = exports.document_of(listed[start : start + _OBJECTS_PER_REQUEST])
        deployment.api().post("definitions", document, seconds=3600)
