"""From definitions exports to the objects that the broker's own import would leave."""

from collections.abc import Mapping
from typing import Any

from rabbitry.errors import BadInput
from rabbitry.plan.importing import conf
from rabbitry.plan.importing.draft import Draft
from rabbitry.plan.topology.imported import Import
from rabbitry.plan.topology.objects import Topology, key_of, vhost_key
from rabbitry.spec.cluster import Admin, ClusterSpec
from rabbitry.spec.definitions import DefinitionsFile

_FIRST_STAYS = ("queue", "exchange")


def objects_of(draft: Draft, documents: Mapping[str, Any], vhost: str | None) -> Topology:
    """`documents` is by file name, in the order of import."""
    files = [
        DefinitionsFile.model_construct(file=name, vhost=vhost, content=document)
        for name, document in documents.items()
    ]
    # No user has an empty name, so none is taken for the new cluster's admin.
    spec = ClusterSpec.model_construct(
        name="", definitions=files, admin=Admin.model_construct(username="")
    )
    topology = Topology()
    for index, document in enumerate(documents.values()):
        for kind, body in Import(topology, spec, index).objects():
            key = key_of(kind, body)
            if topology.objects.setdefault(key, body) != body:
                stays = "first" if kind in _FIRST_STAYS else "last"
                draft.translated(str(key), f"given twice; as in the broker, the {stays} counts")
                topology.objects |= {} if kind in _FIRST_STAYS else {key: body}
        if not topology.faults:
            _name_cluster(draft, document)
    if topology.faults:
        hint = "write {file: FILE, vhost: NAME}"
        raise BadInput(
            *(f.message.replace(hint, "pass --vhost NAME") for f in topology.faults[:20])
        )
    for note in topology.notes:
        subject, _, why = note.message.partition(" left out: ")
        subject = subject.removeprefix(f"{files[int(note.path[1])].file}: ").rpartition(" ")[0]
        if subject != "cluster_name":
            draft.left_out(subject, why)
    for name in dict.fromkeys([key.vhost for key in topology.objects if key.vhost]):
        if vhost_key(name) not in topology.objects:
            topology.add("vhost", {"name": name, "description": "", "tags": []})
            if name != "/":
                draft.translated(f"vhost {name}", "added, since the export only refers to it")
    return topology


def _name_cluster(draft: Draft, document: Mapping[str, Any]) -> None:
    for parameter in document.get("global_parameters") or ():
        if parameter["name"] == "cluster_name":
            conf.name_after(draft, str(parameter["value"]))
