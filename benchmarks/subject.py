"""rabbitry as a user runs it, and the cluster files that are timed."""

import itertools
import os
import shutil
import string
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from typing import Any

import yaml

from benchmarks.bare import VERSION
from rabbitry.cli.engine import Engine
from rabbitry.cli.stack_state import open_deployment
from rabbitry.cli.workspace import Workspace
from rabbitry.operations.deployment import Deployment

COMMAND = str(Path(sys.executable).with_name("rabbitry"))


def queue_names(count: int) -> list[str]:
    words = itertools.product(string.ascii_lowercase, repeat=4)
    return [f"billing.{''.join(word)}" for word in itertools.islice(words, 0, 7 * count, 7)]


def shop(count: int, queue_type: str = "quorum") -> dict[str, Any]:
    """The playbook bounds its quorum queues by a policy; the peers for classic ones set none."""
    bound = {"max_length": 100000} if queue_type == "quorum" else {}
    queues = {
        name: {"type": queue_type, "bind": {"orders.v1": [f"orders.{name}"]}, **bound}
        for name in queue_names(count)
    }
    services = {"orders": {"publishes": ["orders"]}, "billing": {}}
    vhost = {"exchanges": {"orders.v1": {"type": "topic"}}, "queues": queues, "services": services}
    return {"vhosts": {"shop": vhost}}


class Folder:
    """A fresh folder with a cluster file. Its cluster goes down at the end."""

    def __init__(self, path: Path, keys: dict[str, Any]) -> None:
        self.path = path
        path.mkdir(parents=True)
        self.write(keys)

    def __enter__(self) -> "Folder":
        return self

    def __exit__(self, *_: object) -> None:
        if (self.path / ".rabbitry").exists():
            self.run("down", "--yes")

    def write(self, keys: dict[str, Any]) -> None:
        spec = {"name": "bench", "version": VERSION} | keys
        (self.path / "cluster.yaml").write_text(yaml.dump(spec, Dumper=yaml.CSafeDumper))

    def run(self, *arguments: str) -> str:
        done = subprocess.run([COMMAND, *arguments], cwd=self.path, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(done.stdout[-2000:] + done.stderr[-2000:])
        return done.stdout

    def up(self) -> None:
        self.run("up", "--yes")

    def unchanged_up(self) -> None:
        if "Nothing to change." not in self.run("up", "--yes"):
            raise RuntimeError("an unchanged up changed something")

    def deployment(self) -> Deployment:
        with chdir(self.path):
            return open_deployment("dev", None)


class PlainPulumi:
    """The Pulumi CLI on a folder's stack, or on an empty program in the same setting."""

    def __init__(self, folder: Folder, *, empty: bool = False) -> None:
        with chdir(folder.path):
            engine = Engine(Workspace("dev"))
            given = {name: value for name, value in engine.variables.items() if value}
        self._program = engine.program
        self._variables = os.environ | given | {"PULUMI_SKIP_UPDATE_CHECK": "true"}
        self._folder = engine.workspace.project_folder
        if empty:
            self._folder = folder.path / "empty"
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder.mkdir()
            (self._folder / "Pulumi.yaml").write_text("name: empty\nruntime: python\n")
            (self._folder / "__main__.py").write_text("import pulumi\n")
            self._run("stack", "select", "--create")
            self.up()

    def up(self) -> None:
        self._run("up", "--yes", "--skip-preview")

    def _run(self, *arguments: str) -> None:
        command = [str(self._program), *arguments, "--stack", "dev"]
        subprocess.run(
            command, cwd=self._folder, env=self._variables, check=True, capture_output=True
        )
