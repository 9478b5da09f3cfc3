"""What all of rabbitry's dynamic providers share."""

import os
import sys
import threading
import time
from functools import cache

import psutil
from pulumi import dynamic

from rabbitry import handover
from rabbitry.garbage import collect_rarely
from rabbitry.progress import show_progress


class Provider(dynamic.ResourceProvider):
    """Pickled into stacks by module and class name: subclasses keep both, and hold no state."""

    serialize_as_secret_always = False

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        _set_up_process()


@cache
def _set_up_process() -> None:
    sys.tracebacklimit = 0
    collect_rarely()
    show_progress(sys.stdout)
    owners = [parent for parent in psutil.Process().parents() if parent.name() == "pulumi"][:1]
    if command := handover.command_pid():
        owners.append(psutil.Process(command))
    threading.Thread(target=_exit_with, args=(owners,), daemon=True).start()


def _exit_with(owners: list[psutil.Process]) -> None:
    """A provider outlives a killed engine, and would go on changing the cluster unseen."""
    try:
        while all(owner.status() != psutil.STATUS_ZOMBIE for owner in owners):
            time.sleep(0.1)
    finally:
        os._exit(1)
