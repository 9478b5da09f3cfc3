"""Running the Pulumi CLI on a workspace's stack."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from rabbitry import handover
from rabbitry.cli import locks, plugins
from rabbitry.cli.events import Display
from rabbitry.cli.workspace import Setting, Workspace
from rabbitry.errors import RabbitryError
from rabbitry.progress import log

_CONDA_PACKAGE, _CONDA_SERIES = "pulumi-sdk-python", "3"


def _pulumi_program() -> Path:
    if found := shutil.which("pulumi"):
        return Path(found)
    from rabbitry.targets import conda

    return conda.prefix(_CONDA_PACKAGE, conda.fetch(_CONDA_PACKAGE, _CONDA_SERIES)) / "bin/pulumi"


class Engine:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._display = Display()

    @cached_property
    def setting(self) -> Setting:
        if remembered := self.workspace.setting:
            return remembered
        from rabbitry.cli.cluster_file import read_valid

        return self.workspace.choose_setting(read_valid(self.workspace))

    @cached_property
    def program(self) -> Path:
        return _pulumi_program()

    @cached_property
    def variables(self) -> dict[str, str | None]:
        """What the plain CLI needs in order to drive this stack."""
        return self.workspace.prepare(self.setting) | {"PULUMI_PYTHON_CMD": sys.executable}

    @property
    def _stored_at(self) -> tuple[str, str, str]:
        backend = self.variables.get("PULUMI_BACKEND_URL") or ""
        return backend, self.setting.project, self.workspace.stack

    def _environment(self) -> dict[str, str]:
        merged = {"PULUMI_SKIP_UPDATE_CHECK": "true"} | os.environ | self.variables
        return {name: value for name, value in merged.items() if value is not None}

    @contextmanager
    def started(
        self, arguments: Sequence[str], extra: Mapping[str, str], stdout: int | None = None
    ) -> Iterator["subprocess.Popen[bytes]"]:
        """Ctrl-C is left to the engine, which saves its state before it ends."""
        locks.mend_checkpoint(*self._stored_at)
        environment = self._environment() | dict(extra)
        folder = self.workspace.project_folder
        command = [str(self.program), *arguments]
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=stdout) as engine:
            previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
            try:
                yield engine
                engine.wait()
            finally:
                signal.signal(signal.SIGINT, previous)

    def ask(self, *arguments: str) -> str:
        locks.mend_checkpoint(*self._stored_at)
        environment = self._environment()
        done = subprocess.run(
            [self.program, *arguments, "--stack", self.workspace.stack, "--non-interactive"],
            cwd=self.workspace.project_folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            complaint = (done.stderr or done.stdout).strip().removeprefix("error: ")
            if "no stack named" in complaint:
                raise no_cluster(self.workspace)
            raise RabbitryError(f"pulumi {arguments[0]}: {complaint}")
        return done.stdout

    def select_stack(self) -> None:
        self.ask("stack", "select", "--create")
        self.workspace.remember(self.setting)
        if self.workspace.given_file or not self.workspace.stack_setting("file"):
            self.ask("config", "set", "file", self._file_setting())

    def _file_setting(self) -> str:
        return os.path.relpath(self.workspace.file.absolute(), self.workspace.project_folder)

    def perform(self, action: str, *options: str, request: Mapping[str, Any]) -> dict[str, Any]:
        """Run `up`, `preview` or `destroy`, showing its progress. Returns what it reported."""
        workspace = self.workspace
        arguments = [action, *options, "--stack", workspace.stack, "--json", "--non-interactive"]
        if action != "destroy":
            if not (workspace.setting and workspace.config_file.exists()):
                self.ask("stack", "select", "--create")
                workspace.remember(self.setting)
            arguments += ["--config", f"file={self._file_setting()}"]
        self._recover_from_a_killed_run()
        with tempfile.NamedTemporaryFile(prefix="rabbitry-") as report_file:
            variables = handover.environment(dict(request), Path(report_file.name))
            variables["PULUMI_ENABLE_STREAMING_JSON_PREVIEW"] = "true"
            if action != "destroy":
                variables |= plugins.provide(workspace, self.program)
            with self.started(arguments, variables, subprocess.PIPE) as engine:
                changes = self._display.show(engine.stdout or ())
            report = handover.read_report(Path(report_file.name))
        if engine.returncode != 0:
            sys.exit(report.get("exit_status", 1))
        return report | {"changes": changes}

    def _recover_from_a_killed_run(self) -> None:
        if locks.clear_dead(*self._stored_at):
            log.info("the last run was killed; clearing its lock")
            self.ask("refresh", "--clear-pending-creates", "--yes", "--skip-preview")

    def resources(self) -> list[dict[str, Any]]:
        state = json.loads(self.ask("stack", "export", "--show-secrets"))
        found: list[dict[str, Any]] = (state.get("deployment") or {}).get("resources") or []
        return found


def no_cluster(workspace: Workspace) -> RabbitryError:
    return RabbitryError(f"the stack {workspace.stack} has no cluster; run `rabbitry up`")
