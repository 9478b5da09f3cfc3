"""One cluster's life on any target, with a confirming client at work throughout."""

import re

import pytest

from rabbitry.broker.management import route
from tests.support import messages
from tests.support.watching import assert_whole, replica_nodes, under_load

PARKING = {"x-dead-letter-exchange": "amq.fanout"}


@pytest.fixture(scope="module")
def cluster(site, tmp_path_factory):
    with site.stack(tmp_path_factory.mktemp("life")) as stack:
        stack.up(**site.keys("3.13.7"))
        deployment = stack.deployment()
        messages.declare(deployment, "kept", **PARKING)
        messages.publish(deployment, "kept", messages.numbered(50))
        yield stack


def flag_states(deployment):
    return {flag["name"]: flag["state"] for flag in deployment.api().get("feature-flags")}


def test_an_upgrade_is_refused_while_it_would_fail_or_lose_messages(cluster, site):
    deployment = cluster.deployment()
    api, before = deployment.api(), deployment.observe()
    api.put(route("vhosts", "theirs"), {})
    everything = dict.fromkeys(("configure", "write", "read"), ".*")
    api.put(route("permissions", "theirs", "admin"), everything)
    api.put(
        route("policies", "theirs", "old"), {"pattern": "^x", "definition": {"ha-mode": "all"}}
    )
    messages.declare(deployment, "bare", vhost="theirs")
    refusal = cluster.up(status=1, **site.keys("4.2.5")).stderr
    assert "theirs/old" in refusal
    assert "20 deliveries" in refusal
    assert "theirs/bare" in refusal
    assert deployment.observe() == before
    api.delete(route("vhosts", "theirs"))


def test_an_upgrade_rolls_one_node_at_a_time_and_loses_nothing(cluster, site):
    with under_load(cluster):
        said = cluster.up(**site.keys("4.2.5")).stdout
    deployment = cluster.deployment()
    assert re.findall(r"^(drained|stopping) ", said, re.MULTILINE) == ["drained", "stopping"] * 3
    assert re.search(r"saved the definitions to .*-upgrade.json", said)
    assert {deployment.api(n).get("overview")["rabbitmq_version"] for n in deployment.nodes} == {
        "4.2.5"
    }
    states = flag_states(deployment)
    assert states["rabbitmq_4.2.0"] == "enabled"
    assert states["khepri_db"] == "disabled"
    assert "no way down" in cluster.up(status=1, **site.keys("3.13.7")).stderr
    cluster.edit(**site.keys("4.2.5"))


def test_khepri_comes_only_when_the_file_asks(cluster):
    said = cluster.up(khepri=True).stdout
    assert "stopping" not in said
    assert flag_states(cluster.deployment())["khepri_db"] == "enabled"


def test_a_new_setting_rolls_the_nodes_and_the_preview_says_why(cluster):
    deployment = cluster.deployment()
    messages.declare(deployment, "solo", "classic")
    said = cluster.preview(broker={"consumer_timeout": "2h"}).stdout
    assert said.count("restarts for: consumer_timeout") == 3
    assert "being unreplicated: //solo" in said
    deployment.api().delete(route("queues", "/", "solo"))
    with under_load(cluster):
        cluster.up()
    assert_whole(cluster.deployment())


def test_the_first_node_comes_back_blank_and_never_starts_a_cluster_of_its_own(cluster):
    deployment = cluster.deployment()
    host = deployment.host(deployment.nodes[0])
    with under_load(cluster):
        host.kill()
        host.clear_data()
        assert "it is blank" in cluster.up().stdout
    assert_whole(deployment)
    assert replica_nodes(deployment, "kept") == {node.name for node in deployment.nodes}


def test_replace_wipes_a_node_on_purpose(cluster):
    with under_load(cluster):
        assert "wiping" in cluster.run("replace", "2", "--yes").stderr
    deployment = cluster.deployment()
    assert_whole(deployment)
    assert replica_nodes(deployment, "kept") == {node.name for node in deployment.nodes}
    assert messages.take_all(deployment, "kept") == messages.numbered(50)
    assert "Nothing to change." in cluster.up().stdout


def test_with_a_majority_blank_nothing_is_forced(cluster):
    deployment = cluster.deployment()
    for node in deployment.nodes[:2]:
        deployment.host(node).kill()
        deployment.host(node).clear_data()
    assert "only 1 of 3 members have their data" in cluster.up(status=1).stderr
    assert deployment.host(deployment.nodes[2]).observe().has_data
