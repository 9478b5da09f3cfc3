"""A first boot in which the nodes do not come up together."""

import signal
import time

from rabbitry.targets.local import processes
from tests.support.messages import eventually
from tests.support.watching import assert_whole

# Several times as long as the others take to boot.
SECONDS_LATE = 45


def test_a_first_node_that_is_very_slow_still_ends_in_one_cluster(stack):
    stack.edit(version="4.2.5")
    stack.run("env")
    with stack.start("up", "--yes") as process:
        assert any("starting node1" in line for line in process.stdout), process.stderr.read()
        cluster_id = stack.deployment().blueprint.id
        slow = eventually(lambda: processes.of_node(cluster_id, "rabbit1@localhost"))
        processes.send(slow, signal.SIGSTOP)
        time.sleep(SECONDS_LATE)
        processes.send(slow, signal.SIGCONT)
        _, complaints = process.communicate()
    assert process.returncode == 0, complaints
    assert_whole(stack.deployment())
