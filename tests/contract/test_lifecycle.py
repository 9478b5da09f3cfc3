"""What every target must do, from the first `up` to `down`."""

import json

import psutil

from rabbitry.operations.survey import Survey
from tests.support import messages


def members_by_node(deployment):
    return [view.running for view in Survey.take(deployment).views.values()]


def test_up_forms_one_cluster_and_prints_its_urls(cluster):
    deployment, outputs = cluster.deployment(), cluster.outputs()
    names = {node.name for node in deployment.nodes}
    assert members_by_node(deployment) == [names] * 3
    assert outputs["version"] == "4.2.5"
    assert len(set(outputs["amqp_urls"])) == 3
    for url in outputs["management_urls"]:
        assert url in cluster.first_up.stdout


def test_a_second_up_changes_nothing(cluster):
    before = cluster.deployment().observe()
    assert "Nothing to change." in cluster.up().stdout
    assert cluster.deployment().observe() == before


def test_ctl_and_logs_reach_the_named_node(cluster):
    second = cluster.deployment().nodes[1]
    assert second.name in cluster.run("ctl", "--node", "2", "eval", "node().").stdout
    status = cluster.run("ctl", "diagnostics", "status", "--formatter", "json").stdout
    assert json.loads(status)["rabbitmq_version"] == "4.2.5"
    assert "Server startup complete" in cluster.run("logs", second.label, "-n", "5000").stdout


def test_up_brings_back_one_killed_node_and_then_all(cluster):
    deployment = cluster.deployment()
    messages.declare(deployment, "kept")
    for victims in (deployment.nodes[:1], deployment.nodes):
        messages.publish(deployment, "kept", messages.numbered(20))
        for node in victims:
            deployment.host(node).kill()
        assert cluster.up().stdout.count("it is down") == len(victims)
        assert [len(running) for running in members_by_node(deployment)] == [3, 3, 3]
        assert messages.take_all(deployment, "kept") == messages.numbered(20)


def test_no_secret_shows_in_output_logs_or_process_arguments(cluster):
    secrets = cluster.deployment().blueprint.secrets
    shown = [text for arguments, text in cluster.transcript if "--show-secrets" not in arguments]
    shown += [cluster.run("outputs").text, cluster.run("pulumi", "stack", "export").text]
    shown += [cluster.deployment().host(n).log_tail(5000) for n in cluster.deployment().nodes]
    shown += [" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])]
    for secret in (secrets.cookie, secrets.operator_password, secrets.logins["admin"][0].password):
        assert not [text for text in shown if secret in text]


def test_down_leaves_nothing(cluster, site):
    deployment = cluster.deployment()
    assert site.leftovers(deployment)
    cluster.run("down", "--yes")
    assert site.leftovers(deployment) == []
