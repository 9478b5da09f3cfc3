"""The shipped workflow and program, run as they are, with a key that only the stack holds."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from rabbitry.cli.engine import Engine
from rabbitry.cli.workspace import Workspace
from rabbitry.targets import conda
from tests.support import manual
from tests.support.checkout import Checkout
from tests.support.manual import ROOT
from tests.support.targets.ssh import traces

WORKFLOW = ROOT / "examples/release-pipeline/staging.yml"
# Like a cloud's: the address is there at once, sshd later, and the user's key later still.
_SLOW_VM = """#!/bin/sh
[ "$1" = create ] || exit 0
docker exec {container} sh -c 'systemctl stop ssh; mv /home/deploy/.ssh /home/deploy/.later'
docker exec --detach {container} sh -c '
  sleep 3; since=$(date +%s); systemctl start ssh
  until journalctl --unit ssh --since @$since | grep -q "authenticating user"; do sleep 0.2; done
  mv /home/deploy/.later /home/deploy/.ssh'
echo {name}
"""


@pytest.fixture
def runner(site, tmp_path):
    """The variables of a machine that has the way to the hosts, and no key."""
    (tmp_path / "home/.ssh").mkdir(parents=True)
    (tmp_path / "state").mkdir()
    shutil.copy(site.home / ".ssh/config", tmp_path / "home/.ssh")
    return {
        "HOME": str(tmp_path / "home"),
        "PULUMI_BACKEND_URL": (tmp_path / "state").as_uri(),
        "PULUMI_CONFIG_PASSPHRASE": "for tests",
    }


@pytest.fixture
def key(site):
    return (site.home / ".ssh/id_ed25519").read_text()


def test_the_manuals_first_cluster_file_deploys(site, tmp_path):
    with site.stack(tmp_path) as stack:
        stack.spec = yaml.safe_load(manual.cluster_files("docs/ssh.md")[0])
        assert "smoke tests passed" in stack.up(protect=False).stdout


def test_the_workflow_passes_actionlint():
    program = conda.prefix("actionlint", conda.fetch("actionlint", "1")) / "bin/actionlint"
    done = subprocess.run([program, WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_workflow_makes_tests_and_removes_a_stack(network, runner, key, tmp_path):
    checkout = Checkout(tmp_path / "checkout", "staging", runner)
    variables = {
        "STACK": "release-1",
        "HOSTS": "mq1",
        "KNOWN_HOSTS": f"mq1 {network['mq1'].host_key()}",
        "SSH_KEY": key,
        "GITHUB_PATH": str(tmp_path / "path"),
        "PATH": f"{Path(sys.executable).parent}:{checkout.environment['PATH']}",
    }
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["staging"]["steps"]
    printed = [
        checkout.call("bash", "-ec", step["run"], variables=variables)
        for step in steps
        if "run" in step
    ]
    report = ElementTree.parse(checkout.folder / "smoke.xml")
    assert report.findall(".//testcase")
    assert not report.findall(".//failure")
    assert traces(network["mq1"].container) == []
    assert key.splitlines()[2] not in "".join(printed)
    assert list((tmp_path / "state").glob(".pulumi/stacks/*/*.json")) == []


def test_the_program_waits_for_a_vm_that_it_has_just_made(network, runner, key, tmp_path):
    machine = network["mq1"]
    project = Checkout(tmp_path / "project", "staging", runner)
    shutil.copytree(ROOT / "examples/hosts-from-resources", project.folder, dirs_exist_ok=True)
    command = tmp_path / "vm"
    command.write_text(_SLOW_VM.format(container=machine.container, name=machine.name))
    command.chmod(0o755)
    program = Engine(Workspace("dev")).program
    variables = {"PULUMI_PYTHON_CMD": sys.executable, "PULUMI_SKIP_UPDATE_CHECK": "true"}

    def pulumi(*arguments):
        return project.call(program, "--non-interactive", *arguments, variables=variables)

    pulumi("stack", "init", "dev")
    settings = (f"command={command}", "nodes=1", "protect=false")
    pulumi("config", "set-all", f"--secret=ssh_key={key}", *(f"--plaintext={s}" for s in settings))
    assert "the hosts are not known yet" in pulumi("up", "--yes")
    assert json.loads(pulumi("stack", "output", "management_urls")) == ["https://mq1:15671"]
    assert key.splitlines()[2] not in pulumi("stack", "export")
    assert "the hosts are not known yet" in pulumi("preview", "--config", "nodes=3")
    pulumi("destroy", "--yes", "--skip-preview")
    assert traces(machine.container) == []
