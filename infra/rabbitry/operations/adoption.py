"""Rebuilding a lost stack's blueprint from what rabbitry left on the nodes."""

import json

from rabbitry.errors import RabbitryError
from rabbitry.plan import tls_files
from rabbitry.plan.blueprint import Blueprint, Certificates, KeyPair
from rabbitry.plan.records import IDENTITY, Identity
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.targets import target_of


def found_blueprint(spec: ClusterSpec, stack: str, cluster_id: str | None) -> Blueprint:
    marks = [json.loads(f[IDENTITY]) for f in target_of(spec).find(spec) if IDENTITY in f]
    named = {mark["id"]: mark for mark in marks if mark["name"] == spec.name}
    if cluster_id:
        named = {key: mark for key, mark in named.items() if key == cluster_id}
    candidates = {key: mark for key, mark in named.items() if mark["stack"] == stack} or named
    if not candidates:
        raise RabbitryError(f"found no node that rabbitry made for a cluster named {spec.name}")
    if len(candidates) > 1:
        choices = ", ".join(f"{key} (stack {mark['stack']})" for key, mark in candidates.items())
        raise RabbitryError(f"several clusters are named {spec.name}; choose with --id: {choices}")
    identity = Identity.model_validate(next(iter(candidates.values())))
    blueprint = Blueprint(
        id=identity.id,
        stack=stack,
        spec=spec,
        placement=identity.placement,
        secrets=identity.secrets,
    )
    secrets = identity.secrets.model_copy(update={"certificates": _certificates(blueprint)})
    return blueprint.model_copy(update={"secrets": secrets})


def _certificates(blueprint: Blueprint) -> Certificates | None:
    """Without the CA's key, which was only in the lost state."""
    target, ca, holders = target_of(blueprint.spec), "", {}
    for node in blueprint.nodes:
        files = target.host(blueprint, node).observe().files
        if pem := files.get(tls_files.KEY_PAIR):
            ca, holders[node.name] = files[tls_files.CA], KeyPair.from_pem(pem)
    return Certificates(ca=ca, holders=holders) if ca else None
