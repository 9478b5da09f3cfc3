"""What `rabbitry monitoring` writes, judged by promtool and a real Prometheus on PATH."""

import re
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest
import urllib3
import yaml

from rabbitry.plan import prometheus
from rabbitry.plan.blueprint import Blueprint, Node, Placement, Secrets
from rabbitry.spec.cluster import ClusterSpec
from tests.support import messages, sabotage

STREAM = 'audit.log"{{é😀'
NODE = '{job="rabbitry-shop", cluster="shop", node="node%d"}'
QUEUE = '{job="rabbitry-shop/queues", cluster="shop", vhost="v", queue=%r%s}'


def node(metric, *values):
    return {metric + NODE % number: value for number, value in enumerate(values, start=1)}


def queue(name, **metrics):
    labels = QUEUE % (name, "")
    return {f"rabbitmq_detailed_queue_{metric}{labels}": text for metric, text in metrics.items()}


def replicas(*roles):
    labels = ', node="node%d", queue_type="rabbit_quorum_queue", membership="%s"'
    return {
        "rabbitmq_detailed_queue_info" + QUEUE % ("q", labels % pair): "1x60"
        for pair in enumerate(roles)
    }


HEALTHY = (
    node("up", "1x60", "1x60", "1x60")
    | node("rabbitmq_alarms_memory_used_watermark", "0x60")
    | node("rabbitmq_unreachable_cluster_peers_count", "0x60")
    | replicas("leader", "follower", "follower")
    | queue("q", messages_ready="9000-10x60", messages_unacked="20x60", consumers="1x60")
    | queue("q.retry.1", messages_ready="2000+50x60", consumers="0x60")
    | queue("rabbitry.orders.v1.delay.2s", messages_ready="2000+50x60", consumers="0x60")
    | queue(STREAM, messages="2000+50x60", messages_ready="2000+50x60", consumers="0x60")
    | queue("q.parked", messages="0x60", messages_ready="0x60", consumers="0x60")
)
CASES = {
    "": HEALTHY,
    "NodeDown QuorumAtRisk": HEALTHY | node("up", "0x60"),
    "PeersUnreachable": HEALTHY | node("rabbitmq_unreachable_cluster_peers_count", "1x60"),
    "QueueQuorumAtRisk": replicas("leader", "follower", "undefined"),
    "MemoryAlarm": HEALTHY | node("rabbitmq_alarms_memory_used_watermark", "1x60"),
    "DiskAlarm": HEALTHY | node("rabbitmq_alarms_free_disk_space_watermark", "1x60"),
    "BacklogGrowing": HEALTHY | queue("q", messages_ready="2000+50x60"),
    "UnackedBuildUp": HEALTHY | queue("q", messages_unacked="5000x60"),
    "NoConsumer": HEALTHY | queue("q", consumers="0x60"),
    "ParkedMessages": HEALTHY | queue("q.parked", messages="1x60", messages_ready="1x60"),
    "UnroutableMessages": HEALTHY | queue("rabbitry.unroutable", messages="1x60"),
}


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def rules_file(tmp_path_factory):
    vhosts = {"v": {"queues": {STREAM: {"type": "stream"}}}}
    nodes = [Node(name=f"r@{n}", label=n, client_host=n, ports={}) for n in "abc"]
    blueprint = Blueprint(
        id="id",
        stack="stack",
        spec=ClusterSpec.model_validate({"name": "shop", "vhosts": vhosts}),
        placement=Placement(version="4.2.5", nodes=nodes),
        secrets=Secrets(cookie="cookie", operator_password="password", logins={}),
    )
    file = tmp_path_factory.mktemp("rules") / "alerts.yml"
    file.write_text(prometheus.rules(blueprint))
    return file


def test_every_rule_has_a_case(rules_file):
    (group,) = yaml.safe_load(rules_file.read_text())["groups"]
    covered = {f"RabbitMQ{name}" for names in CASES for name in names.split()}
    assert {rule["alert"] for rule in group["rules"]} == covered


@pytest.mark.parametrize("alerts", CASES)
def test_exactly_these_alerts_fire(rules_file, tmp_path, alerts):
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "45m",
        "exp_samples": [
            {"labels": f'{{alertname="RabbitMQ{name}"}}', "value": 1} for name in alerts.split()
        ],
    }
    series = [{"series": name, "values": values} for name, values in CASES[alerts].items()]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    file = tmp_path / "test.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(rules_file)], "tests": [test]}))
    promtool("test", "rules", file)


@contextmanager
def running_prometheus(folder):
    """Yields a function from a query to its results, which are empty until it is up."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = [f"--config.file={folder}/prometheus.yml", f"--web.listen-address={address}"]

    def query(expression):
        with suppress(urllib3.exceptions.HTTPError):
            url = f"http://{address}/api/v1/query"
            answer = urllib3.request("GET", url, fields={"query": expression}, retries=False)
            return answer.json()["data"]["result"] if answer.status == 200 else []
        return []

    with subprocess.Popen(
        ["prometheus", *options, f"--storage.tsdb.path={folder}/data"]
    ) as server:
        try:
            yield query
        finally:
            server.kill()


def test_alerts_fire_in_a_real_prometheus_that_scrapes_over_tls(stack):
    stack.up(nodes=1, metrics=True, tls=True)
    (stack.folder / "prometheus.yml").write_text("the user's own")
    assert "not rabbitry's to replace" in stack.run("monitoring", ".", status=1).stderr
    for _ in range(2):
        stack.run("monitoring", "--interval", "2s")
    folder, deployment = stack.folder / "monitoring", stack.deployment()
    promtool("check", "config", folder / "prometheus.yml")
    messages.publish(deployment, "rabbitry.parked", messages.numbered(1))
    used = set(re.findall(r"(rabbitmq_\w+)\{", (folder / "alerts.yml").read_text()))

    with (
        running_prometheus(folder) as query,
        sabotage.memory_alarm(deployment, deployment.nodes[0]),
    ):
        messages.eventually(lambda: all(map(query, used)), 120)
        for alert in ("RabbitMQParkedMessages", "RabbitMQMemoryAlarm"):
            firing = f'ALERTS{{alertname="{alert}", alertstate="firing", cluster="test"}}'
            assert messages.eventually(lambda: query(firing), 120)  # noqa: B023
