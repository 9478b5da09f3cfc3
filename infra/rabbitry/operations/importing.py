"""From RabbitMQ's own files to a cluster file that passes `check`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rabbitry.broker import config_files
from rabbitry.errors import BadInput
from rabbitry.operations.drafting import settings_faults
from rabbitry.plan import checks
from rabbitry.plan.importing import advanced, conf, exported, layout, logins, mirroring, plugins
from rabbitry.plan.importing.draft import Draft
from rabbitry.plan.importing.sections import Sections
from rabbitry.spec.definitions import read_definitions
from rabbitry.spec.rules import RULES
from rabbitry.spec.source import Source, read_bounded, steps
from rabbitry.spec.versions import Version
from rabbitry.targets.runtime import Runtime

DEFAULT_NAME = "imported"
_IN_A_FOLDER = ("*.json", "*.conf", "conf.d/*.conf", "*.config", "enabled_plugins")
_MOST_FAULTS = 20
_ENVIRONMENT_FILE = "rabbitmq-env.conf"
_STARTS_AS_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*\{")


@dataclass(frozen=True)
class Imported:
    text: str
    report: list[str]


def import_files(
    paths: Sequence[Path], version: Version, name: str | None = None, vhost: str | None = None
) -> Imported:
    draft = Draft(version, {"name": name, "version": str(version)})
    documents, configs = {}, {}
    for path in _files(paths):
        content = read_bounded(path)
        if path.name == _ENVIRONMENT_FILE:
            draft.left_out(str(path), "the target sets a node's name, ports and folders")
        elif path.suffix == ".json" or _STARTS_AS_JSON.match(content):
            documents[str(path)] = read_definitions(path)
        else:
            configs[path] = content
    settings = _add_configs(draft, configs) if configs else {}
    if defaults := logins.take_defaults(draft, settings):
        documents = {"rabbitmq.conf": defaults} | documents
    conf.add(draft, settings)
    topology = exported.objects_of(draft, documents, vhost)
    draft.data["name"] = draft.data["name"] or DEFAULT_NAME
    if configs:
        plugins.add_implied(draft)
        _leave_out_refused_settings(draft)
    if not version.has_mirroring:
        mirroring.replace_with_quorum(draft, topology)
    Sections(draft, topology).write()
    if faults := checks.check(Source(draft.data | {"silence": list(RULES)})).faults:
        origin = next(iter(documents)) if len(documents) == 1 else ""
        raise BadInput(*(replace(fault, origin=origin) for fault in faults[:_MOST_FAULTS]))
    return Imported(layout.text(draft.data), draft.report())


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        elif found := [file for pattern in _IN_A_FOLDER for file in sorted(path.glob(pattern))]:
            yield from found
        else:
            raise BadInput(f"{path} holds none of {', '.join(_IN_A_FOLDER)}")


def _add_configs(draft: Draft, contents: dict[Path, bytes]) -> dict[str, str]:
    """Returns the conf keys. As in the broker, the last value wins, and advanced.config's most."""
    settings: dict[str, str] = {}
    files = config_files.parse(Runtime.fetch(str(draft.version)), contents)
    for file in sorted(files, key=lambda file: file.syntax == "terms"):
        if not file.content:
            draft.left_out(str(file.path), "it holds no setting")
        elif file.syntax == "conf":
            settings |= dict(file.content)
        else:
            settings |= advanced.add(draft, str(file.path), file.content)
    return settings


def _leave_out_refused_settings(draft: Draft) -> None:
    """What the models or the broker's schema refuse goes, with their reason."""
    while True:
        checked = checks.check(Source(draft.data))
        faults = checked.faults or (settings_faults(checked.spec) if checked.spec else [])
        if not faults:
            return
        for fault in sorted(faults, key=lambda fault: fault.path, reverse=True):
            is_one_setting = len(fault.path) > 2 or fault.path[:1] in (("ports",), ("nodes",))
            if not is_one_setting:
                raise BadInput(fault)
            container, key = steps(draft.data, fault.path)[-1]
            subject = ".".join(map(str, fault.path[2:] or fault.path))
            draft.left_out(container[key] if isinstance(key, int) else subject, fault.message)
            draft.remove(fault.path)
