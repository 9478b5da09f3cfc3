"""Making, changing and restarting a local cluster, beside the peers and the floor."""

from pathlib import Path

from benchmarks import ansible, declaring
from benchmarks.bare import BareCluster
from benchmarks.figures import note, timed
from benchmarks.subject import Folder, PlainPulumi, queue_names, shop
from rabbitry.broker.management import route
from rabbitry.verify.load import Load


def cold(folder: Path) -> None:
    with BareCluster(folder / "bare") as bare, timed("three bare nodes boot"):
        bare.boot()
    for count in (20, 100):
        with Folder(folder / f"shop{count}", shop(count)) as stack:
            with timed(f"cold up, {count} queues"):
                stack.up()
            with timed(f"unchanged up, {count} queues"):
                stack.unchanged_up()


def playbook(folder: Path) -> None:
    for count in (20, 100):
        with ansible.on_this_machine(folder / str(count), queue_names(count)) as play:
            with timed(f"Ansible, cold, {count} queues"):
                play.run()
            if count == 20:
                with timed("Ansible, unchanged, 20 queues"):
                    play.run()


def many_queues(folder: Path) -> None:
    peers = {
        "one pika channel": declaring.declare_on_one_channel,
        "the broker's own import": declaring.import_definitions,
    }
    for peer, declare in peers.items():
        with Folder(folder / peer, {}) as stack:
            stack.up()
            deployment = stack.deployment()
            # The peers get a vhost with no policies to evaluate.
            deployment.api().put(route("vhosts", "bare"), {})
            with timed(f"5,000 bound queues, {peer}"):
                declare(deployment, "bare", queue_names(5000))
    with Folder(folder / "rabbitry", shop(0)) as stack:
        stack.up()
        stack.write(shop(5000, "classic"))
        with timed("5,000 bound queues, up"):
            stack.up()
        empty = PlainPulumi.on_empty_program(stack)
        with timed("empty Pulumi program"):
            empty.up()
        with timed("unchanged up, 5,000 queues"):
            stack.unchanged_up()
        stack.write(shop(5001, "classic"))
        with timed("up adding one queue to 5,000"):
            stack.up()


def client_latency(folder: Path) -> None:
    with Folder(folder / "rabbitry", shop(0)) as stack:
        stack.up()
        stack.write(shop(5000, "classic"))
        with Load(stack.deployment()) as load:
            stack.up()
        note("5,000 bound queues, longest wait for a confirm (s)", load.report.longest_pause)


def roll(folder: Path) -> None:
    with BareCluster(folder / "bare") as bare:
        bare.boot()
        with timed("three bare restarts"):
            bare.restart_each()
    with Folder(folder / "rabbitry", shop(20)) as stack:
        stack.up()
        with Load(stack.deployment()) as load, timed("restart, 20 queues, under load"):
            stack.run("restart", "--yes")
        note("restart, longest wait for a confirm (s)", load.report.longest_pause)
        note("restart, confirmed messages lost", load.report.lost)
