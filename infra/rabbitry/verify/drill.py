"""Doing harm to a cluster under load, and making it whole again."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from rabbitry.concurrency import in_parallel
from rabbitry.errors import RabbitryError
from rabbitry.operations import membership, rejoin, restart
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.survey import Survey
from rabbitry.progress import log
from rabbitry.verify.ledger import Report
from rabbitry.verify.load import Load


@dataclass(frozen=True)
class Drill:
    deployment: Deployment
    queue_type: Literal["quorum", "classic"]
    hold: float
    """For how many seconds a fault lasts."""
    interrupted: threading.Event
    """Ends the harm early. The mending is never cut short."""

    def require_whole(self) -> None:
        survey = Survey.take(self.deployment)
        for node in self.deployment.nodes:
            if node.name in survey.held:
                raise RabbitryError(f"a drill needs all nodes; run `rabbitry revive {node.label}`")
        if not membership.is_settled(self.deployment, survey):
            raise RabbitryError("a drill needs a whole cluster; run `rabbitry up` first")

    def run(self, scenario: str) -> tuple[Report, float]:
        """The load's report, and the seconds that all of it took."""
        started = time.monotonic()
        with Load(self.deployment, self.queue_type) as load:
            try:
                if not self.interrupted.is_set():
                    SCENARIOS[scenario](self, load)
            finally:
                self._mend(load)
        return load.report, round(time.monotonic() - started, 3)

    def _mend(self, load: Load) -> None:
        deployment = self.deployment
        survey = Survey.take(deployment)
        down = [node for node in deployment.nodes if not survey.seen[node.name].running]
        for node in sorted(down, key=survey.is_blank):
            if survey.is_blank(node):
                rejoin.make_way(deployment, node, survey)
            _tell(load, f"starting {node.label}")
            deployment.host(node).start()
        if not membership.is_settled(deployment, survey):
            membership.settle(deployment)
        load.note("the cluster is whole")


def _tell(load: Load, event: str) -> None:
    log.info("%s", event)
    load.note(event)


def _kill(drill: Drill, load: Load) -> None:
    leader = load.leader()
    drill.deployment.host(leader).kill()
    _tell(load, f"killed {leader.label}")
    drill.interrupted.wait(drill.hold)


def _roll(drill: Drill, load: Load) -> None:
    for node in drill.deployment.nodes:
        if not drill.interrupted.is_set():
            load.note(f"restarting {node.label}")
            restart.roll(drill.deployment, [node])


def _freeze(drill: Drill, load: Load) -> None:
    leader = load.leader()
    host = drill.deployment.host(leader)
    try:
        host.freeze(True)
        _tell(load, f"froze {leader.label}")
        drill.interrupted.wait(drill.hold)
    finally:
        host.freeze(False)
    _tell(load, f"thawed {leader.label}")


def _stop(drill: Drill, load: Load) -> None:
    load.note("stopping all nodes")
    in_parallel(drill.deployment.stop, drill.deployment.nodes)
    _tell(load, "stopped all nodes")
    drill.interrupted.wait(drill.hold)


SCENARIOS: dict[str, Callable[[Drill, Load], None]] = {
    "kill": _kill,
    "roll": _roll,
    "freeze": _freeze,
    "stop": _stop,
}
