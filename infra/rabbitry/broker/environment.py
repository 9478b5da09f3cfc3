"""A node's application environment, as the management API prints it.

It can show that a setting is in effect, but not that it is not: only the broker's schemas know
what becomes of every key.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from rabbitry.broker.management import Management
from rabbitry.plan import erlang_terms


def _certificate_terms(prefix: str) -> dict[str, str]:
    return {f"{prefix}.{key}": f'{{{key},"%s"}}' for key in ("cacertfile", "certfile", "keyfile")}


def _http_terms(plugin: str) -> dict[str, str]:
    terms = _certificate_terms(f"{plugin}.ssl")
    for kind in ("tcp", "ssl"):
        terms |= {f"{plugin}.{kind}.ip": '{ip,"%s"}', f"{plugin}.{kind}.port": "{port,%s}"}
    return terms


_CONF_TERMS = {
    "rabbit": {
        "anonymous_login_user": "{anonymous_login_user,%s}",
        "channel_max": "{channel_max,%s}",
        "cluster_formation.discovery_retry_interval": "{discovery_retry_interval,%s}",
        "cluster_formation.discovery_retry_limit": "{discovery_retry_limit,%s}",
        "cluster_formation.peer_discovery_backend": "{peer_discovery_backend,rabbit_peer_discovery_%s}",  # noqa: E501
        "cluster_name": '{cluster_name,"%s"}',
        "cluster_partition_handling": "{cluster_partition_handling,%s}",
        "connection_max": "{connection_max,%s}",
        "consumer_timeout": "{consumer_timeout,%s}",
        "default_user": '{default_user,<<"%s">>}',
        "disk_free_limit.absolute": "{disk_free_limit,%s}",
        "heartbeat": "{heartbeat,%s}",
        "listeners.tcp.default": "{tcp_listeners,[%s]}",
        "listeners.ssl.default": "{ssl_listeners,[%s]}",
        "listeners.tcp": "{tcp_listeners,[%s]}",
        "ssl_options.fail_if_no_peer_cert": "{fail_if_no_peer_cert,%s}",
        "ssl_options.verify": "{verify,%s}",
        **_certificate_terms("ssl_options"),
        "max_message_size": "{max_message_size,%s}",
        "queue_leader_locator": '{queue_leader_locator,<<"%s">>}',
        "vm_memory_high_watermark.absolute": "{vm_memory_high_watermark,{absolute,%s}}",
        "vm_memory_high_watermark.relative": "{vm_memory_high_watermark,%s}",
    },
    "rabbitmq_management": {
        "management.rates_mode": "{rates_mode,%s}",
        **_http_terms("management"),
    },
    "rabbitmq_prometheus": _http_terms("prometheus"),
}
_ALWAYS_RUNNING = {"rabbitmq_management_agent", "rabbitmq_prelaunch", "rabbitmq_web_dispatch"}
_APPLICATION = re.compile(r"^[\[ ]\{(\w+),", re.MULTILINE)
_ADDRESS = re.compile(r"([0-9.]+):([0-9]+)")


def _squeezed(erlang: str) -> str:
    return re.sub(r",\s+", ",", erlang).replace("'", "")


class Environment:
    def __init__(self, printed: str) -> None:
        _, *parts = _APPLICATION.split(printed)
        self._applications = dict(zip(parts[::2], map(_squeezed, parts[1::2]), strict=True))

    @classmethod
    def fetch(cls, api: Management) -> "Environment":
        return cls(api.get("config/effective"))

    def shows_conf(self, key: str, value: str) -> bool:
        if (key, value) == ("listeners.tcp", "none"):
            value = ""
        elif address := _ADDRESS.fullmatch(value):
            value = f'{{"{address[1]}",{address[2]}}}'
        return any(
            terms[key] % value in self._applications.get(application, "")
            for application, terms in _CONF_TERMS.items()
            if key in terms
        )

    def shows_advanced(self, advanced: Mapping[str, Mapping[str, Any]]) -> bool:
        return all(
            _squeezed(f"{{{key},{erlang_terms.term(value)}}}") in self._applications.get(name, "")
            for name, entries in advanced.items()
            for key, value in entries.items()
        )

    def shows_plugins(self, plugins: Collection[str]) -> bool:
        running = {name for name in self._applications if name.startswith("rabbitmq_")}
        return running == {*plugins, *_ALWAYS_RUNNING}
