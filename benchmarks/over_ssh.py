"""Three blank hosts behind a jump host: those of the SSH tests. Run it through over_ssh.sh."""

import os
from pathlib import Path
from unittest import mock

from benchmarks import ansible
from benchmarks.figures import timed
from benchmarks.subject import Folder, queue_names, shop
from tests.support.targets import ssh as test_hosts


def ssh(folder: Path) -> None:
    with (
        test_hosts.provide(folder / "rabbitry") as site,
        mock.patch.dict(os.environ, PULUMI_BACKEND_URL=folder.as_uri()),
        Folder(folder / "stack", shop(20) | site.keys()) as stack,
    ):
        with timed("ssh: cold up"):
            stack.up()
        with timed("ssh: unchanged up"):
            stack.unchanged_up()
        with timed("ssh: status"):
            stack.run("status")
    with test_hosts.provide(folder / "ansible") as site:
        hosts = site.keys()["target"]["hosts"]
        playbook = ansible.over_ssh(hosts, site.home / ".ssh", queue_names(20))
        with timed("ssh: Ansible, cold"):
            playbook.run()
        with timed("ssh: Ansible, unchanged"):
            playbook.run()
