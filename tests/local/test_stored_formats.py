"""What each release stored must open in every later one, and restart or redeclare nothing."""

import json
import shutil
from pathlib import Path

import pytest

from rabbitry.operations.node import wanted_files
from rabbitry.plan import node_changes, topology
from rabbitry.plan.records import Formation
from rabbitry.plan.topology import exports
from rabbitry.plan.topology.changes import Plan
from rabbitry.spec import loading
from rabbitry.spec.source import Source
from tests.support.stack import Stack

RELEASES = sorted((Path(__file__).parents[1] / "fixtures").glob("[0-9]*"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_stored_stack_opens_and_wants_what_it_had(release, tmp_path):
    stack = Stack(tmp_path, {"PULUMI_CONFIG_PASSPHRASE": "fixture"})
    shutil.copy(release / "cluster.yaml", stack.file)
    stack.run("pulumi", "stack", "import", "--file", release / "stack.json")
    deployment = stack.deployment()
    blueprint = deployment.blueprint
    assert blueprint.spec == loading.parse(Source.read(stack.file))[0]

    stored = json.loads((release / "node_files.json").read_text())
    wanted = wanted_files(deployment, deployment.nodes[0])
    change = node_changes.compare(wanted | stored, wanted)
    assert (change.restart_reasons, change.live_settings, change.plugins) == ([], {}, None)
    assert Formation.among(stored).version == blueprint.placement.version

    held = exports.topology_of(json.loads((release / "backup.json").read_text()))
    plan = Plan.between(topology.expand(blueprint.spec, blueprint.version), held)
    touched = [*plan.added, *plan.changed, *plan.replaced, *plan.removed]
    assert [
        key for key in touched if "user" not in key.kind and "permission" not in key.kind
    ] == []

    # Its node is gone, so the steps have work, but each is still the resource that it was.
    steps = json.loads(stack.run("pulumi", "preview", "--json").stdout)["changeSummary"]
    assert steps.keys() <= {"same", "update"}
