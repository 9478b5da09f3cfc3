"""What the tests of day-two operations look at while, and after, the cluster changes."""

import time
from contextlib import contextmanager, suppress

import psutil

from rabbitry.broker import tools
from rabbitry.broker.management import route
from rabbitry.operations.survey import Survey
from rabbitry.verify.load import Load


@contextmanager
def under_load(stack):
    """Fails when a confirmed message is lost. Call `.follow` when nodes or ports change."""
    with Load(stack.deployment()) as load:
        load.await_traffic()
        yield load
        load.follow(stack.deployment())
    assert load.report.failure is None, load.report
    assert load.report.confirmed > 0


def broker_pids(deployment):
    """Differs after a restart, on every target."""
    question = ["eval", "{os:getpid(), erlang:system_info(creation)}."]
    return {
        n.name: tools.call(deployment.host(n), "rabbitmqctl", *question) for n in deployment.nodes
    }


def replica_nodes(deployment, queue, vhost="/"):
    rows = deployment.api().get(route("queues", "quorum", vhost, queue, "status"))
    return {row["Node Name"] for row in rows if row["Raft State"] in ("leader", "follower")}


def assert_whole(deployment):
    names = {node.name for node in deployment.nodes}
    survey = Survey.take(deployment)
    assert {name: view.members for name, view in survey.views.items()} == dict.fromkeys(
        names, names
    )
    assert all(view.running == names and not view.drained for view in survey.views.values())


def kill_up_at(stack, marker, seconds_later=0.0, command=("up", "--yes")):
    """`kill -9` the command and its engine, some time after it has printed `marker`."""
    with stack.start(*command) as process:
        if not any(marker in line for line in process.stdout):
            raise AssertionError(f"it never printed {marker!r}: {process.stderr.read()}")
        victims = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
        time.sleep(seconds_later)
        for victim in victims:
            with suppress(psutil.NoSuchProcess):
                victim.kill()
