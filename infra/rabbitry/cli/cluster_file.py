"""Reading a workspace's cluster file as the Pulumi program would."""

from typing import Any

from rabbitry.cli.workspace import Workspace
from rabbitry.errors import BadInput
from rabbitry.plan import checks
from rabbitry.spec import loading
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.source import Source


def read(workspace: Workspace) -> Source:
    return Source.read(workspace.file, _without_secrets(workspace.stack_setting("cluster") or {}))


def _without_secrets(setting: Any) -> Any:
    """Checking a file needs no passphrase: any text will do for a password."""
    if isinstance(setting, list):
        return [_without_secrets(item) for item in setting]
    if not isinstance(setting, dict):
        return setting
    if setting.keys() == {"secure"}:
        return "secret"
    return {key: _without_secrets(value) for key, value in setting.items()}


def read_valid(workspace: Workspace) -> ClusterSpec:
    source = read(workspace)
    checked = checks.check(source)
    if checked.faults or checked.spec is None:
        from rabbitry.operations.drafting import all_faults

        raise BadInput(*all_faults(source, checked))
    return checked.spec


def protect_key(workspace: Workspace) -> bool | None:
    """None too when the file cannot be read, which must not keep a cluster from going down."""
    try:
        spec, _ = loading.parse(read(workspace))
    except BadInput:
        return None
    return spec.protect if spec else None
