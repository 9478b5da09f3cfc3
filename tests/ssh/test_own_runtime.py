"""A runtime that the user supplies, on its way to a host."""

import logging
from dataclasses import replace

import pytest

from rabbitry.errors import BadInput, RabbitryError
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.drafting import Request, draft
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.targets.runtime import Runtime
from rabbitry.targets.ssh import packing
from tests.support.targets.ssh import traces


@pytest.fixture(scope="module")
def archive():
    return packing.packed(Runtime.fetch("4.2.5", "linux-64").root, may_change=False).file


def host_with(runtime, version="4.2"):
    target = {"kind": "ssh", "hosts": ["mq1"], "runtime": str(runtime), "data_dir": "/srv/mq"}
    spec = ClusterSpec.model_validate({"name": "own", "version": version, "target": target})
    deployment = Deployment(draft(spec, "own", None, Request()))
    return deployment.host(deployment.nodes[0])


def test_an_archive_is_checked_by_hash_and_sent_only_once(network, archive, monkeypatch, caplog):
    machine, host = network["mq1"], host_with(archive)
    whole = packing.packed
    with monkeypatch.context() as patch:
        patch.setattr(packing, "packed", lambda *a, **k: replace(whole(*a, **k), sha256="0" * 64))
        with pytest.raises(RabbitryError, match="its SHA-256 differs"):
            host.install()
    assert machine.sh("ls -A /opt/rabbitry/runtimes") == ""
    assert not host.observe().installed

    machine.sh("mkdir /opt/rabbitry/runtimes/3.13.7")
    with caplog.at_level(logging.INFO, "rabbitry"):
        host.install()
        host.install()
    assert caplog.text.count("sending RabbitMQ 4.2.5") == 1
    assert machine.sh("ls /opt/rabbitry/runtimes").split() == [
        "3.13.7",
        host.release.folder.rpartition("/")[2],
    ]
    digest = 'io:format("~p", [size(crypto:hash(sha256, <<>>))]), halt().'
    assert host.run("erl", ["-noshell", "-eval", digest]).stdout == "32"
    host.remove()
    assert traces(machine.container) == []


def test_a_runtime_of_another_version_or_none_at_all_is_refused(network, archive, tmp_path):
    with pytest.raises(
        BadInput, match=r"target.runtime: holds RabbitMQ 4.2.5, but `version` is 3.13"
    ):
        host_with(archive, "3.13")
    (tmp_path / "notes.txt").write_text("no archive")
    with pytest.raises(BadInput, match="is not a whole tar archive"):
        host_with(tmp_path / "notes.txt")
    with pytest.raises(BadInput, match="no sbin/rabbitmq-server"):
        host_with(tmp_path / "missing")
