"""What rabbitry is timed against."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from benchmarks.bare import BareCluster
from rabbitry.broker import amqp
from rabbitry.broker.management import Endpoint, Management

_ANSIBLE = platformdirs.user_cache_path("rabbitry-benchmarks") / "ansible"


def install_ansible() -> None:
    """In an environment of its own, since Pulumi lists every package of rabbitry's."""
    if not (_ANSIBLE / "bin/ansible-playbook").exists():
        subprocess.run([sys.executable, "-m", "venv", _ANSIBLE], check=True)
        packages = ["ansible>=12,<13", "pika", "requests"]
        subprocess.run([_ANSIBLE / "bin/pip", "install", "--quiet", *packages], check=True)


class Playbook:
    def __init__(self, cluster: BareCluster, queues: list[str]) -> None:
        self._folder = cluster.folder
        nodes = [
            {
                "name": name,
                "amqp": cluster.amqp[index],
                "management": cluster.management[index],
                "conf": cluster.conf(index),
                "variables": cluster.variables(index),
                "pid_file": str(cluster.folder / f"{index}.pid"),
            }
            for index, name in enumerate(cluster.names)
        ]
        python = {"ansible_python_interpreter": str(_ANSIBLE / "bin/python")}
        self._variables = cluster.folder / "variables.json"
        self._variables.write_text(json.dumps({"nodes": nodes, "queues": queues} | python))

    def run(self) -> None:
        playbook = Path(__file__).with_name("playbook.yaml")
        command = [_ANSIBLE / "bin/ansible-playbook", playbook, "-e", f"@{self._variables}"]
        variables = os.environ | {"ANSIBLE_PIPELINING": "true"}
        done = subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise RuntimeError(done.stdout[-3000:] + done.stderr)

    def stop(self) -> None:
        for file in self._folder.glob("*.pid"):
            with suppress(ProcessLookupError):
                os.kill(int(file.read_text()), signal.SIGKILL)


@contextmanager
def playbook(folder: Path, queues: list[str]) -> Iterator[Playbook]:
    with BareCluster(folder) as cluster:
        made = Playbook(cluster, queues)
        try:
            yield made
        finally:
            made.stop()


def declare_on_one_channel(endpoint: Endpoint, vhost: str, queues: list[str]) -> None:
    with amqp.connect(endpoint, vhost, "benchmark") as connection:
        channel = connection.channel()
        channel.exchange_declare("orders.v1", "topic", durable=True)
        for queue in queues:
            channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "classic"})
            channel.queue_bind(queue, "orders.v1", f"orders.{queue}")


def import_definitions(api: Management, vhost: str, queues: list[str]) -> None:
    flags = {"vhost": vhost, "durable": True, "auto_delete": False}
    binding = {"vhost": vhost, "source": "orders.v1", "destination_type": "queue", "arguments": {}}
    document = {
        "exchanges": [flags | {"name": "orders.v1", "type": "topic", "arguments": {}}],
        "queues": [flags | {"name": q, "arguments": {"x-queue-type": "classic"}} for q in queues],
        "bindings": [binding | {"destination": q, "routing_key": f"orders.{q}"} for q in queues],
    }
    api.post("definitions", document, seconds=3600)
