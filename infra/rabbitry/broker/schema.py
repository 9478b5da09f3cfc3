"""Asking the broker's own schemas and parsers about a node's files, without a running node."""

from collections.abc import Mapping

from rabbitry.broker.tools import Toolbox, evaluate_offline
from rabbitry.errors import Fault, KeyPath, nearest
from rabbitry.plan.node_changes import plugin_names
from rabbitry.plan.node_files import ADVANCED, CONF, PLUGINS
from rabbitry.spec.cluster import ClusterSpec


def needs_checking(spec: ClusterSpec) -> bool:
    """The models check rabbitry's own keys fully; these are passed through."""
    return bool(spec.broker.conf or spec.broker.plugins or spec.templates)


def settings_faults(toolbox: Toolbox, spec: ClusterSpec, files: Mapping[str, str]) -> list[Fault]:
    answer = evaluate_offline(
        toolbox, "check_settings", {"conf": files[CONF], "advanced": files[ADVANCED]}
    )

    def conf_fault(key: str, message: str) -> Fault:
        if key in spec.broker.conf:
            return Fault(("broker", "conf", key), message)
        path: KeyPath = ("templates",) if spec.templates else ("broker", "conf")
        return Fault(path, f"{CONF}: {key}: {message}" if key else f"{CONF}: {message}")

    faults = [
        Fault(("templates",), f"the rendered {name} has a syntax error on line {line}")
        for name, line in (
            (CONF, answer["conf_syntax_line"]),
            (ADVANCED, answer["advanced_syntax_line"]),
        )
        if line
    ]
    faults += [
        conf_fault(key, f"unknown {CONF} key{nearest(key, answer['keys'])}")
        for key in answer["unknown"]
    ]
    faults += [conf_fault(key, " ".join(reason.split())) for key, reason in answer["rejected"]]
    short_names = [name.removeprefix("rabbitmq_") for name in answer["plugins"]]
    for name in plugin_names(files[PLUGINS]):
        if name not in answer["plugins"]:
            short = name.removeprefix("rabbitmq_")
            index = (spec.broker.plugins.index(name),) if name in spec.broker.plugins else ()
            message = f"unknown plugin {short}{nearest(short, short_names)}"
            faults.append(Fault(("broker", "plugins", *index), message))
    return faults
