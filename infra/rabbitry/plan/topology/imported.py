"""The objects of the definitions files that a cluster file names."""

from collections.abc import Iterator
from typing import Any

from rabbitry.errors import Fault, KeyPath
from rabbitry.plan.topology import exports, names
from rabbitry.plan.topology.objects import Body, Topology, key_of
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.definitions import DefinitionsFile
from rabbitry.spec.names import OPERATOR_USERNAME

_FIELD_TYPES: dict[str, type] = {
    **dict.fromkeys(("name", "vhost", "user", "exchange", "component", "type", "pattern"), str),
    **dict.fromkeys(("source", "destination", "destination_type", "routing_key"), str),
    **dict.fromkeys(("configure", "write", "read", "apply-to", "description"), str),
    **dict.fromkeys(("password", "password_hash", "hashing_algorithm"), str),
    **dict.fromkeys(("durable", "auto_delete", "internal"), bool),
    "default_queue_type": str,
    "priority": int,
}
_TYPE_NAMES = {str: "text", bool: "true or false", int: "a whole number"}
_MD5_RELEASES = ("2.", "3.0.", "3.1.", "3.2.", "3.3.", "3.4.", "3.5.")


class Import:
    def __init__(self, topology: Topology, spec: ClusterSpec, index: int) -> None:
        self.topology, self.spec = topology, spec
        self.source: DefinitionsFile = spec.definitions[index]
        self.document = self.source.content
        self.origin: KeyPath = ("definitions", index)
        self.vhost = self.source.vhost or self.document.get("original_vhost_name")
        self.queue_types: dict[str, str] = {}

    def objects(self) -> Iterator[tuple[str, Body]]:
        if self.document.keys().isdisjoint(exports.SECTIONS):
            self._fault(f"holds none of {', '.join(exports.SECTIONS)}")
        for kind, entry, label in self._entries():
            try:
                kind, body = exports.canonical(kind, self._completed(kind, entry))
            except KeyError as missing:
                way = "; for the export of one vhost write {file: FILE, vhost: NAME}"
                self._fault(f"{label} has no {missing}{way if missing.args == ('vhost',) else ''}")
                continue
            except (TypeError, ValueError, AttributeError):
                self._fault(f"{label} does not have the form of RabbitMQ's exports")
                continue
            if self._is_well_typed(body, label) and not self._is_left_out(kind, body):
                if kind == "vhost" and "default_queue_type" in body:
                    self.queue_types[body["name"]] = body["default_queue_type"]
                yield kind, body

    def _entries(self) -> Iterator[tuple[str, Any, str]]:
        if self.vhost and not self.document.get("vhosts"):
            described = {key: self.document.get(key) for key in ("metadata", "description")}
            yield "vhost", described | {"name": self.vhost}, "the vhost"
        for section, kind in exports.SECTIONS.items():
            entries = self.document.get(section) or []
            if not isinstance(entries, list):
                self._fault(f"{section} is not a list")
                continue
            for number, entry in enumerate(entries):
                yield kind, entry, f"{section}[{number}]"

    def _completed(self, kind: str, entry: Body) -> Body:
        """With what the broker's own import would assume."""
        assumed: Body = {}
        if self.vhost and kind not in exports.GLOBAL_KINDS:
            assumed["vhost"] = self.vhost
        if kind == "queue" and entry.get("durable", True) and not entry.get("auto_delete"):
            assumed["type"] = self.queue_types.get((assumed | entry)["vhost"])
        release = str(self.document.get("rabbit_version"))
        if kind == "user" and release.startswith(_MD5_RELEASES):
            assumed["hashing_algorithm"] = "rabbit_password_hashing_md5"
        return assumed | entry

    def _is_well_typed(self, body: Body, label: str) -> bool:
        for field, value in body.items():
            if (wanted := _FIELD_TYPES.get(field)) and type(value) is not wanted:
                self._fault(f"{label}: {field} needs {_TYPE_NAMES[wanted]}")
                return False
        return True

    def _is_left_out(self, kind: str, body: Body) -> bool:
        key = key_of(kind, body)
        is_about_user = kind in ("user", "permission", "topic_permission")
        if is_about_user and key.name == self.spec.admin.username:
            if kind == "user":
                self._fault(f"{key} is this cluster's admin too; set admin.username to another")
        elif is_about_user and key.name in ("guest", OPERATOR_USERNAME):
            if kind == "user":
                self._note(f"{key} and its permissions are left out: that name is reserved")
        elif kind in ("queue", "exchange") and (key.name.startswith("amq.") or not key.name):
            self._note(f"{key} is left out: that name belongs to the broker")
        elif kind == "global_parameter" and key.name == "cluster_name":
            self._note("cluster_name is left out: `name` sets it")
        else:
            is_internal = kind == "global_parameter" and key.name.startswith("internal")
            is_own = any(name.startswith(names.OWN) for name in (key.name, *key.detail[:1]))
            return is_internal or is_own
        return True

    def _fault(self, message: str) -> None:
        self.topology.faults.append(Fault(self.origin, f"{self.source.file}: {message}"))

    def _note(self, message: str) -> None:
        self.topology.notes.append(Fault(self.origin, f"{self.source.file}: {message}"))
