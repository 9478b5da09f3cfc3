"""From the Erlang terms of advanced.config and enabled_plugins to the cluster file."""

import base64
from typing import Any

from rabbitry.errors import BadInput
from rabbitry.plan import erlang_terms
from rabbitry.plan.importing import conf, passwords, plugins
from rabbitry.plan.importing.draft import Draft
from rabbitry.spec.source import DEEPEST_NESTING

Term = Any
"""A pair of a kind and a value, as scripts/read_config.erl gives it."""

_LEFT_OUT = {
    "ssl_options": conf.TLS,
    "load_definitions": conf.DEFINITIONS,
    "definitions": conf.DEFINITIONS,
    "cluster_nodes": conf.CLUSTERING,
    "cluster_formation": conf.CLUSTERING,
    "inet_dist_listen_min": conf.CLUSTERING,
    "inet_dist_listen_max": conf.CLUSTERING,
    "inet_dist_use_interface": conf.CLUSTERING,
    "loopback_users": "a cluster made by rabbitry has no guest",
    "data_dir": "the target places logs and data",
    "dir": "the target places logs and data",
}
_LISTENER_KEYS = {
    "tcp_listeners": "listeners.tcp.{}",
    "ssl_listeners": "listeners.ssl.{}",
    "listener": "listener.port",
    "tcp_config": "tcp.port",
    "ssl_config": "ssl.port",
}
# These would override what rabbitry writes to rabbitmq.conf, so they are read as conf keys.
_AS_CONF = (
    "default_user",
    "default_pass",
    "default_vhost",
    "cluster_name",
    "consumer_timeout",
    "channel_max",
    "queue_master_locator",
)
_LEVELS_ABOVE_A_VALUE = 4


def add(draft: Draft, file: str, term: Term) -> dict[str, str]:
    """Returns the settings that are better said as rabbitmq.conf keys."""
    kind, items = term
    if kind == "list" and all(item[0] == "atom" for item in items):
        plugins.add_enabled(draft, [name for _, name in items])
        return {}
    as_conf: dict[str, str] = {}
    for application, entries in _pairs(term, file):
        for key, value in _pairs(entries, f"{file}: {application}"):
            try:
                as_conf |= _add_entry(draft, application, key, yaml_form(value))
            except ValueError as error:
                draft.left_out(f"{application}.{key}", str(error))
    return as_conf


def _pairs(term: Term, where: str) -> list[tuple[str, Term]]:
    if term[0] != "list" or not all(map(_is_pair, term[1])):
        raise BadInput(f"{where}: expected a list of {{name, value}} pairs")
    return [(key[1], value) for _, (key, value) in term[1]]


def _is_pair(term: Term) -> bool:
    return bool(term[0] == "tuple" and len(term[1]) == 2 and term[1][0][0] == "atom")


def _add_entry(draft: Draft, application: str, key: str, value: Any) -> dict[str, str]:
    subject, path = f"{application}.{key}", ("broker", "advanced", application, key)
    if subject == "rabbit.ssl_options" and isinstance(value, dict):
        return {f"{key}.{option}": str(item).lower() for option, item in value.items()}
    if key in _LEFT_OUT:
        draft.left_out(subject, _LEFT_OUT[key])
    elif key in _LISTENER_KEYS:
        prefix = "" if application == "rabbit" else application.removeprefix("rabbitmq_") + "."
        is_tls = isinstance(value, dict) and value.get("ssl") is True
        conf_key = prefix + _LISTENER_KEYS["ssl_config" if is_tls else key]
        return {conf_key.format(n): str(port) for n, port in enumerate(_ports(value), start=1)}
    elif (subject, value) == ("rabbit.consumer_timeout", None):
        return {key: "off"}
    elif application == "rabbit" and key in _AS_CONF:
        return {key: str(next(iter(value.values())) if isinstance(value, dict) else value)}
    elif passwords.holds_secret({key: value}):
        draft.to_do(subject, passwords.how_to_supply(path))
    else:
        draft.put(*path, value=value)
    return {}


def _ports(value: Any) -> list[Any]:
    match value:
        case {"port": port} | {"$tuple": [_, port, *_]} | (int() as port):
            return [port]
        case list() if value:
            return [port for item in value for port in _ports(item)]
    raise ValueError(conf.ADDRESS)


def yaml_form(term: Term, depth: int = _LEVELS_ABOVE_A_VALUE) -> Any:
    """The inverse of `erlang_terms.term`."""
    if depth >= DEEPEST_NESTING - 1:
        raise ValueError(f"a cluster file is at most {DEEPEST_NESTING} levels deep")
    match term:
        case ["number", number]:
            return number
        case ["atom", "true" | "false" | "undefined" as name]:
            return {"true": True, "false": False}.get(name)
        case ["atom", name]:
            return name if _reads_as_atom(name) else {"$atom": name}
        case ["string", text]:
            return {"$string": text} if _reads_as_atom(text) else text
        case ["binary", encoded]:
            return {"$binary": _utf8(base64.b64decode(encoded))}
        case ["tuple", items]:
            return {"$tuple": [yaml_form(item, depth + 2) for item in items]}
        case ["list", items] if _is_mapping(items):
            return {key[1]: yaml_form(value, depth + 1) for _, (key, value) in items}
        case ["list", items]:
            return [yaml_form(item, depth + 1) for item in items]
        case ["map", pairs] if all(isinstance(yaml_form(key), str) for key, _ in pairs):
            return {"$map": {key[1]: yaml_form(value, depth + 2) for key, value in pairs}}
    raise ValueError("`advanced` has no form for this term; put it in a template of your own")


def _reads_as_atom(text: str) -> bool:
    return erlang_terms.term(text) == erlang_terms.atom(text)


def _utf8(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise ValueError("`advanced` has no form for a binary that is not UTF-8") from None


def _is_mapping(items: list[Term]) -> bool:
    if not items or not all(map(_is_pair, items)):
        return False
    keys = {key[1] for _, (key, _) in items}
    return len(keys) == len(items) and not any(key.startswith("$") for key in keys)
