"""A node as a process on this machine."""

import os
import resource
import shutil
import signal
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from rabbitry.broker.tools import Completed
from rabbitry.errors import RabbitryError
from rabbitry.plan import settings
from rabbitry.plan.blueprint import Blueprint, Node
from rabbitry.plan.node_files import ADVANCED, CONF, PLUGINS
from rabbitry.private_files import DRAFT_SUFFIX, write_private
from rabbitry.targets import ports
from rabbitry.targets.host import Host, Observation
from rabbitry.targets.local import processes
from rabbitry.targets.runtime import Runtime

_LOOPBACK_ONLY = "-kernel inet_dist_use_interface {127,0,0,1}"
_OPEN_FILES = 65536


def files_in(folder: Path) -> dict[str, str]:
    return {
        file.name: file.read_text(errors="replace")
        for file in folder.glob("*")
        if file.is_file() and file.suffix != DRAFT_SUFFIX
    }


class LocalHost(Host):
    def __init__(self, blueprint: Blueprint, node: Node) -> None:
        super().__init__(blueprint, node)
        self._site = blueprint.placement.site
        self._runtime = Runtime(Path(self._site["runtime"]))
        self._folder = Path(self._site["folder"], node.label)
        self._data = self._folder / "data"
        self._logs = self._folder / "log"

    @property
    def home(self) -> PurePosixPath:
        return PurePosixPath(self._folder / "home")

    def launch(self) -> dict[str, str]:
        return {
            "version": self.blueprint.placement.version,
            "runtime": self._site["runtime"],
            "distribution port": str(self.node.ports["distribution"]),
        }

    def observe(self) -> Observation:
        return Observation(
            installed=Path(self.home).is_dir(),
            running=bool(self._processes()),
            has_data=(self._data / self.node.name / "msg_stores").is_dir(),
            files=files_in(Path(self.home)),
        )

    def install(self) -> None:
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self._folder, self._logs, Path(self.home)):
            folder.mkdir(mode=0o700, exist_ok=True)

    def write_files(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            write_private(Path(self.home, name), text)

    def start(self) -> None:
        if self._processes():
            return
        for listener, port in self.node.ports.items():
            if not ports.is_free(port):
                raise RabbitryError(
                    f"{self.node.label} cannot start: another program has its {listener} port "
                    f"{port}; end that program, or set `ports`"
                )
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        ceiling = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, ceiling), hard))
        variables = self._runtime.environment() | self._variables() | self._server_variables()
        with (self._logs / "console.log").open("wb") as console:
            subprocess.Popen(
                [self._runtime.command("rabbitmq-server"), "-noinput"],
                env=variables,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
                umask=0o077,
            )

    def stop(self) -> None:
        running = self._processes()
        processes.send(running, signal.SIGCONT)
        processes.send(running, signal.SIGTERM)
        if not processes.have_ended(running, self.blueprint.spec.patience / 1000):
            self.kill()

    def kill(self) -> None:
        while running := self._processes():
            processes.send(running, signal.SIGKILL)
            processes.have_ended(running, 30)

    def freeze(self, frozen: bool) -> None:
        processes.send(self._processes(), signal.SIGSTOP if frozen else signal.SIGCONT)

    def clear_data(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._data)

    def remove(self) -> None:
        self.kill()
        with suppress(FileNotFoundError):
            shutil.rmtree(self._folder)

    def run(
        self, tool: str, arguments: Sequence[str], stdin: str = "", seconds: float | None = 120
    ) -> Completed:
        return self._runtime.run(tool, arguments, stdin, seconds, self._variables())

    def reach(self, listener: str) -> tuple[str, int]:
        return ports.LOOPBACK, self.node.ports[listener]

    def log_tail(self, lines: int) -> str:
        tail: deque[str] = deque(maxlen=lines)
        files = [self._logs / f"{self.node.name}.log"]
        if not self._processes():
            files.append(self._logs / "console.log")
        for file in files:
            with suppress(FileNotFoundError), file.open(errors="replace") as stream:
                tail.extend(stream)
        return "".join(tail)

    def _processes(self) -> list[psutil.Process]:
        return processes.of_node(self.blueprint.id, self.node.name)

    def _erlang_flags(self) -> str:
        return f"{_LOOPBACK_ONLY} {settings.erlang_flags(self.blueprint, self.home)}"

    def _variables(self) -> dict[str, str]:
        return {
            processes.CLUSTER_MARK: self.blueprint.id,
            "HOME": str(self.home),
            "ERL_EPMD_ADDRESS": ports.LOOPBACK,
            "ERL_EPMD_PORT": self._site["epmd_port"],
            "RABBITMQ_NODENAME": self.node.name,
            "RABBITMQ_CONF_ENV_FILE": os.devnull,
            "RABBITMQ_CONFIG_FILE": str(self.home / CONF),
            "RABBITMQ_CONFIG_FILES": str(self.home / "conf.d"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.home / ADVANCED),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.home / PLUGINS),
            "RABBITMQ_MNESIA_BASE": str(self._data),
            "RABBITMQ_LOG_BASE": str(self._logs),
            "RABBITMQ_CTL_ERL_ARGS": self._erlang_flags(),
            "RABBITMQ_CTL_DIST_PORT_MAX": "35999",
        }

    def _server_variables(self) -> dict[str, str]:
        return {
            processes.NODE_MARK: self.node.name,
            # With this the script becomes the VM, in place of staying around as its parent.
            "RABBITMQ_ALLOW_INPUT": "true",
            "RABBITMQ_DIST_PORT": str(self.node.ports["distribution"]),
            # The default binds the schedulers of all nodes to the same cores.
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": self._erlang_flags(),
        }
