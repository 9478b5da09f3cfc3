"""Checks of queues' replicas and policies. They read no message."""

from typing import Any

from rabbitry.broker.management import route
from rabbitry.verify.smoke.messaging import Bench
from rabbitry.verify.smoke.subject import Subject


def replicas(bench: Bench) -> str:
    subject = bench.subject
    wanted = subject.deployment.blueprint.replicas
    with bench.publisher(4) as publisher:
        bench.declare(publisher, "replicas", queue_type="quorum")
    api = subject.deployment.api(bench.connections[4 % len(bench.connections)][0])

    def faults() -> list[str]:
        row = api.get(route("queues", bench.vhost, "replicas"), disable_stats="true")
        return _replica_faults(subject, "a new quorum queue", row, wanted)

    subject.require_soon(faults)
    return f"a new quorum queue has {wanted} of {wanted} replicas"


def _replica_faults(subject: Subject, name: str, row: dict[str, Any], wanted: int) -> list[str]:
    members = set(row.get("members") or ())
    if len(members) < wanted:
        return [f"{name} has {len(members)} of {wanted} replicas"]
    offline = members - set(row.get("online") or ()) - subject.survey.held
    return [f"{name} has no running replica on {node}" for node in sorted(offline)]
