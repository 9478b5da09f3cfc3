"""Whether each node runs with the settings and plugins of the cluster file."""

import re
from collections.abc import Mapping
from typing import Any

from rabbitry.broker import tools
from rabbitry.broker.environment import Environment
from rabbitry.concurrency import in_parallel
from rabbitry.operations.node import wanted_files
from rabbitry.plan import node_changes, settings
from rabbitry.plan.blueprint import Node
from rabbitry.plan.node_changes import FIRST_BOOT_KEYS, conf_settings, plugin_names
from rabbitry.plan.node_files import ADVANCED, CONF, PLUGINS
from rabbitry.progress import some_of
from rabbitry.verify.smoke.subject import Subject, counted, require_none


def check(subject: Subject) -> str:
    deployment, nodes = subject.deployment, subject.present
    files = {node.name: wanted_files(deployment, node) for node in nodes}
    faults = []
    for node in nodes:
        change = node_changes.compare(subject.survey.seen[node.name].files, files[node.name])
        if change.restart_reasons:
            faults.append(f"{node.label}'s files differ in {some_of(change.restart_reasons)}")
    plain = in_parallel(lambda node: _plainly_agrees(subject, node, files[node.name]), nodes)
    if doubtful := [node for node, agrees in zip(nodes, plain, strict=True) if not agrees]:
        request = {node.name: _request(files[node.name]) for node in doubtful}
        answers = tools.evaluate(deployment.host(doubtful[0]), "compare_settings", request)
        faults += [fault for node in doubtful for fault in _faults(node, answers[node.name])]
    require_none(faults)
    return f"settings and plugins equal the file on {counted(len(nodes), 'node')}"


def _lasting(conf: str) -> dict[str, str]:
    found = conf_settings(conf)
    return {key: value for key, value in found.items() if not key.startswith(FIRST_BOOT_KEYS)}


def _plainly_agrees(subject: Subject, node: Node, files: Mapping[str, str]) -> bool:
    """Spares a usual `up` the Erlang VM. In any doubt, the broker's own schemas decide."""
    blueprint = subject.deployment.blueprint
    if subject.thorough or f"{ADVANCED}.j2" in blueprint.spec.templates:
        return False
    if node not in subject.answering or not blueprint.version.has_effective_config_api:
        return False
    live = Environment.fetch(subject.deployment.api(node))
    # Logging is set up once, at boot, from a file that has been compared already.
    conf = {key: text for key, text in _lasting(files[CONF]).items() if not key.startswith("log.")}
    return (
        all(live.shows_conf(key, value) for key, value in conf.items())
        and live.shows_advanced(settings.advanced(blueprint.spec))
        and live.shows_plugins(plugin_names(files[PLUGINS]))
    )


def _request(files: Mapping[str, str]) -> dict[str, object]:
    first_boot_line = rf"^[ \t]*({'|'.join(map(re.escape, FIRST_BOOT_KEYS))}).*$"
    return {
        "conf": re.sub(first_boot_line, "", files[CONF], flags=re.MULTILINE),
        "advanced": files[ADVANCED],
        "plugins": plugin_names(files[PLUGINS]),
    }


def _faults(node: Node, answer: dict[str, Any] | None) -> list[str]:
    if answer is None:
        return [f"{node.label} could not compare its settings"]
    faults = [f"{node.label} does not run {name}" for name in answer["missing_plugins"]]
    faults += [f"{node.label} also runs {name}" for name in answer["extra_plugins"]]
    for found in answer["differences"]:
        if found["live"] and found["wanted"]:
            faults.append(
                f"{node.label}: {found['key']} is {found['live']} (file: {found['wanted']})"
            )
        else:
            faults.append(f"{node.label}: {found['key']} differs")
    return list(dict.fromkeys(faults))
