"""The plugins of an imported cluster."""

from collections.abc import Iterable

from rabbitry.plan.importing import conf
from rabbitry.plan.importing.draft import Draft

_ALWAYS_ON = ("rabbitmq_management", "rabbitmq_management_agent", "rabbitmq_web_dispatch")
_BY_KEY_PREFIX = {
    **{name: name for name in ("mqtt", "stomp", "web_mqtt", "web_stomp", "prometheus")},
    **{f"auth_{name}": f"auth_backend_{name}" for name in ("cache", "http", "ldap", "oauth2")},
}


def _add(draft: Draft, name: str) -> None:
    plugins = draft.get("broker", "plugins") or []
    if (short := name.removeprefix("rabbitmq_")) not in plugins:
        draft.put("broker", "plugins", value=[*plugins, short])


def add_enabled(draft: Draft, names: Iterable[str]) -> None:
    draft.knows_plugins = True
    for name in names:
        if name.startswith("rabbitmq_peer_discovery"):
            draft.left_out(name, conf.CLUSTERING)
        elif name not in _ALWAYS_ON:
            _add(draft, name)


def add_implied(draft: Draft) -> None:
    """Without an enabled_plugins file, a plugin's settings are the sign that it was on."""
    if draft.knows_plugins:
        return
    settings = draft.get("broker", "conf") or {}
    implied = [_BY_KEY_PREFIX.get(key.partition(".")[0]) for key in settings]
    implied += ["auth_mechanism_ssl"] if "EXTERNAL" in settings.values() else []
    implied += [
        application.removeprefix("rabbitmq_")
        for application in draft.get("broker", "advanced") or ()
        if application.startswith("rabbitmq_") and application not in _ALWAYS_ON
    ]
    for name in filter(None, implied):
        _add(draft, name)
        draft.translated(f"plugin {name}", "taken as enabled, since it has settings")
