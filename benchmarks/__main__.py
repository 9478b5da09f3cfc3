"""Times rabbitry beside its peers: python -m benchmarks [--runs N] [SCENARIO...]"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks import peers
from benchmarks.bare import BareCluster
from benchmarks.subject import COMMAND, Folder, PlainPulumi, queue_names, shop
from rabbitry.broker.management import route
from rabbitry.verify.load import Load

figures: dict[str, list[float]] = defaultdict(list)


def note(name: str, value: float) -> None:
    figures[name].append(value)
    print(f"{value:9.2f}  {name}", flush=True)


def timed(name: str, work: Callable[[], object]) -> None:
    started = time.monotonic()
    work()
    note(f"{name} (s)", time.monotonic() - started)


def cold(folder: Path) -> None:
    with BareCluster(folder / "bare") as bare:
        timed("three bare nodes boot", bare.boot)
    with Folder(folder / "plain", {}) as stack:
        timed("cold up, no queues", stack.up)
    for count in (20, 100):
        with Folder(folder / f"shop{count}", shop(count)) as stack:
            timed(f"cold up, {count} queues", stack.up)
            timed(f"unchanged up, {count} queues", stack.unchanged_up)
            if count == 20:
                timed("unchanged plain pulumi up, 20 queues", PlainPulumi(stack).up)
                timed("status", lambda: stack.run("status"))


def ansible(folder: Path) -> None:
    peers.install_ansible()
    for count in (20, 100):
        with peers.playbook(folder / str(count), queue_names(count)) as playbook:
            timed(f"Ansible, cold, {count} queues", playbook.run)
            if count == 20:
                timed("Ansible, unchanged, 20 queues", playbook.run)


def many_queues(folder: Path) -> None:
    names = queue_names(5000)
    for peer in ("one pika channel", "the broker's own import"):
        with Folder(folder / peer, {"vhosts": {"peer": {}}}) as stack:
            stack.up()
            deployment = stack.deployment()
            api, endpoint = deployment.api(), deployment.endpoint(deployment.nodes[0], "amqp")
            # The peers get a vhost with no policies to evaluate.
            api.put(route("vhosts", "bare"), {})
            started = time.monotonic()
            if "pika" in peer:
                peers.declare_on_one_channel(endpoint, "bare", names)
            else:
                peers.import_definitions(api, "bare", names)
            note(f"5,000 bound queues, {peer} (s)", time.monotonic() - started)
    with Folder(folder / "rabbitry", shop(0)) as stack:
        stack.up()
        stack.write(shop(5000, "classic"))
        timed("5,000 bound queues, up", stack.up)
        timed("empty Pulumi program", PlainPulumi(stack, empty=True).up)
        timed("unchanged up, 5,000 queues", stack.unchanged_up)
        stack.write(shop(5001, "classic"))
        timed("up adding one queue to 5,000", stack.up)


def client_latency(folder: Path) -> None:
    with Folder(folder / "rabbitry", shop(0)) as stack:
        stack.up()
        stack.write(shop(5000, "classic"))
        with Load(stack.deployment()) as load:
            stack.up()
        note(
            "longest wait for a confirm while 5,000 queues are added (s)",
            load.report.longest_pause,
        )


def roll(folder: Path) -> None:
    with BareCluster(folder / "bare") as bare:
        bare.boot()
        timed("three bare restarts", bare.restart_each)
    with Folder(folder / "rabbitry", shop(20)) as stack:
        stack.up()
        with Load(stack.deployment()) as load:
            timed("restart, 20 queues, under load", lambda: stack.run("restart", "--yes"))
        note("longest wait for a confirm during the roll (s)", load.report.longest_pause)
        note("confirmed messages lost in the roll", load.report.lost)


def files(folder: Path) -> None:
    example = Path(__file__).parents[1] / "examples/shop.yaml"
    with Folder(folder / "small", {}) as stack:
        timed("--help", lambda: stack.run("--help"))
        timed("check of examples/shop.yaml", lambda: stack.run("check", "-f", str(example)))
    for count in (5000, 50_000):
        stack = Folder(folder / str(count), shop(count, "classic"))
        for command in ("check", "preview"):
            started = time.monotonic()
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            _, status, usage = os.wait4(
                subprocess.Popen([COMMAND, command], cwd=stack.path, **quiet).pid, 0
            )
            if status != 0:
                raise RuntimeError(f"{command} of {count} queues failed")
            note(f"{command}, {count:,} queues (s)", time.monotonic() - started)
            # A child starts with this process's peak, which would hide the smaller figure.
            if command == "check" and count == 50_000:
                note(f"check, {count:,} queues (MB)", usage.ru_maxrss / 1000)


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (cold, ansible, many_queues, client_latency, roll, files)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=", ".join(SCENARIOS))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for _ in range(arguments.runs):
        for name in arguments.scenarios or SCENARIOS:
            with tempfile.TemporaryDirectory(prefix="rabbitry-bench-") as folder:
                SCENARIOS[name](Path(folder))
    print("\n| Work | Median | Range |\n|---|---|---|")
    for name, values in figures.items():
        print(
            f"| {name} | {statistics.median(values):.2f} | {min(values):.2f}-{max(values):.2f} |"
        )


main()
