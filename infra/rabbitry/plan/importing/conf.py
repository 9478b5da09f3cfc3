"""From rabbitmq.conf keys to the cluster file."""

import re
from collections.abc import Callable, Mapping

from pydantic import ValidationError

from rabbitry.plan.importing import passwords
from rabbitry.plan.importing.draft import Draft
from rabbitry.plan.listeners import LISTENERS
from rabbitry.spec.base import Unquoted, format_duration, typed
from rabbitry.spec.broker import Broker
from rabbitry.spec.cluster import Ports

TLS = "the key `tls` sets up TLS"
DEFINITIONS = "pass the definitions file to `rabbitry import` too"
CLUSTERING = "rabbitry forms the cluster from `nodes` and `target`"
ADDRESS = "the target decides where nodes listen"

_LEFT_OUT = {
    r"(management\.)?load_definitions|definitions\..*": DEFINITIONS,
    r"cluster_formation\..*|cluster_partition_handling\.pause_if.*|distribution\..*": CLUSTERING,
    r"\w+\.(tcp|ssl|listener)\.(ip|listener)|(\w+\.)?listeners\.(tcp|ssl)|stream\.advertised_.*"
    r"|management\.listener\.ssl": ADDRESS,
    r"include": "pass the included files to `rabbitry import` too",
    r"loopback_users(\.guest)?": "a cluster made by rabbitry has no guest",
    r"log\.(\w+\.)?file|log\.dir|\w+\.(data_|http_log_)?dir": "the target places logs and data",
    r".*(certfile|keyfile|dhfile|motd_file)|trust_store\.directory": (
        "it names a file on the old nodes"
    ),
}
_MIRRORING = re.compile(r"mirroring_.*|log\.mirroring\..*|default_policies\..*\.ha_\w+")
_PORT_KEY = re.compile(
    r"(?:(\w+)\.)?listeners\.(?:tcp|ssl)\.\w+"
    r"|(management|prometheus|web_\w+)\.(?:tcp\.|ssl\.|listener\.)?port"
)
_TLS_LISTENER = re.compile(r"(\w+\.)?listeners\.ssl\.\w+|\w+\.ssl\.port")
_TLS_OPTION = re.compile(
    r"(ssl_options|management\.listener\.ssl_opts|(management|prometheus|web_\w+)\.ssl)\..*"
)
_PEER_KEY = "cluster_formation.classic_config.nodes."
_LOCATORS = {"min-masters": "balanced", "random": "balanced"}

_OWN_KEYS: dict[str, tuple[str, Callable[[str], str]]] = {
    "consumer_timeout": (
        "consumer_timeout",
        lambda v: v if v == "off" else format_duration(int(v)),
    ),
    "management.rates_mode": ("stats", str),
    "max_message_size": ("max_message_size", str),
    "connection_max": ("max_connections", str),
    "channel_max": ("max_channels", str),
    "vm_memory_high_watermark.absolute": ("memory_limit", str),
    "disk_free_limit.absolute": ("disk_free_limit", str),
}
_NEEDED_BY_RABBITRY = {
    "auth_backends": ("internal", "rabbit_auth_backend_internal"),
    "auth_mechanisms": ("PLAIN",),
}


def leader_locator(master_locator: str) -> str:
    return _LOCATORS.get(master_locator, master_locator)


def add(draft: Draft, given: Mapping[str, str]) -> None:
    """The keys about the default user are left to `logins`."""
    settings = dict(given)
    if peers := {settings.pop(key) for key in given if key.startswith(_PEER_KEY)}:
        draft.put("nodes", value=len(peers))
        draft.translated(_PEER_KEY + "*", f"nodes: {len(peers)}")
    if name := settings.pop("cluster_name", None):
        name_after(draft, name)
    if "queue_master_locator" in settings:
        locator = leader_locator(settings.pop("queue_master_locator"))
        settings.setdefault("queue_leader_locator", locator)
        draft.translated("queue_master_locator", "its successor is queue_leader_locator")
    for limit in ("vm_memory_high_watermark", "disk_free_limit"):
        if {f"{limit}.absolute", f"{limit}.relative"} <= settings.keys():
            del settings[f"{limit}.relative"]
            draft.left_out(f"{limit}.relative", "the broker uses the absolute limit beside it")
    if any(map(_TLS_LISTENER.fullmatch, given)) or given.get("management.listener.ssl") == "true":
        _turn_on_tls(draft, given.get("ssl_options.fail_if_no_peer_cert") == "true")
    _keep_own_login(draft, settings)
    for key, value in settings.items():
        _add_key(draft, key, value)


def name_after(draft: Draft, cluster_name: str) -> None:
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", cluster_name)[:40].strip("-_")
    if name and not draft.get("name"):
        draft.put("name", value=name)
        draft.translated("cluster_name", f"name: {name}")
    elif name != draft.get("name"):
        draft.left_out("cluster_name", "the cluster has the name that `name` gives it")


def _turn_on_tls(draft: Draft, client_certificates: bool) -> None:
    draft.put("tls", value={"client_certificates": "required"} if client_certificates else "on")
    draft.to_do(
        "tls",
        "it is on for every listener, with a generated CA; "
        "set tls.ca, tls.certificate and tls.key to keep your own certificates",
    )


def _keep_own_login(draft: Draft, settings: dict[str, str]) -> None:
    for family, spellings in _NEEDED_BY_RABBITRY.items():
        chosen = {k: v for k, v in settings.items() if k.startswith(f"{family}.")}
        whole = [value for key, value in chosen.items() if key.count(".") == 1]
        if chosen and not set(whole) & set(spellings):
            numbers = [int(n) for key in chosen if (n := key.split(".")[1]).isdecimal()]
            settings[f"{family}.{max(numbers, default=0) + 1}"] = spellings[0]
            draft.translated(family, f"{spellings[0]} is added, which rabbitry logs in with")


def _add_key(draft: Draft, key: str, value: str) -> None:
    path = ("broker", "conf", key)
    reason = next((why for keys, why in _LEFT_OUT.items() if re.fullmatch(keys, key)), None)
    if _TLS_OPTION.fullmatch(key) and not _PORT_KEY.fullmatch(key):
        draft.left_out(key, TLS)
    elif reason:
        draft.left_out(key, reason)
    elif _MIRRORING.fullmatch(key) and not draft.version.has_mirroring:
        draft.left_out(key, f"RabbitMQ {draft.version} has no mirroring")
    elif match := _PORT_KEY.fullmatch(key):
        _add_port(draft, key, match[1] or match[2] or "amqp", value.rpartition(":")[2])
    elif passwords.is_secret_name(key) or passwords.is_url_with_password(value):
        draft.to_do(key, passwords.how_to_supply(path))
    elif not _add_as_own_key(draft, key, value):
        draft.put(*path, value=_plainly(value))


def _add_port(draft: Draft, key: str, listener: str, port: str) -> None:
    usual = LISTENERS.get(listener)
    if draft.get("tls") and "ssl" not in key and not key.endswith("listener.port"):
        draft.left_out(key, "with `tls` on, no port is open in the clear")
    elif usual and port == str(usual.tls_port if draft.get("tls") else usual.port):
        draft.translated(key, "the usual port, which needs no setting")
    elif listener in Ports.model_fields and not draft.get("ports", listener):
        draft.put("ports", listener, value=_plainly(port))
        draft.translated(key, f"ports.{listener}")
    else:
        draft.left_out(key, "a node has one listener of a kind, and `ports` has no key for this")


def _add_as_own_key(draft: Draft, key: str, value: str) -> bool:
    if key not in _OWN_KEYS:
        return False
    own, convert = _OWN_KEYS[key]
    try:
        Broker.model_validate({own: convert(value)})
    except (ValidationError, ValueError):
        return False
    draft.put("broker", own, value=_plainly(convert(value)))
    draft.translated(key, f"broker.{own}")
    return True


def _plainly(value: str) -> object:
    """A number or a boolean where that reads back as the same text, so that it needs no quotes."""
    plain = typed(Unquoted(value))
    return plain if str(plain).lower() == value else value
