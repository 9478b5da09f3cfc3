"""A node as a systemd service on a machine that SSH reaches."""

import base64
import io
import shlex
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from rabbitry.broker.management import Unreachable
from rabbitry.broker.tools import TOOLS, Completed
from rabbitry.errors import RabbitryError
from rabbitry.plan import settings
from rabbitry.plan.blueprint import Blueprint, Node
from rabbitry.plan.node_files import ADVANCED, CONF, LAUNCH, PLUGINS, render
from rabbitry.progress import log
from rabbitry.targets.host import Host, Observation
from rabbitry.targets.ssh.failures import NoAnswer, SshError
from rabbitry.targets.ssh.installer import Installer, Release
from rabbitry.targets.ssh.printed import fields
from rabbitry.targets.ssh.shell import Shell, archive, script

LOGS = "/var/log/rabbitry"
_TIMED_OUT = 124
_FIRST_UNPRIVILEGED_PORT = 1024


def files_in(encoded: Iterable[str]) -> dict[str, str]:
    """Of an archive in base64, as `observe` prints it."""
    files = {}
    for text in encoded:
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(text))) as tar:
            for entry in tar:
                if stream := tar.extractfile(entry):
                    files[entry.name] = stream.read().decode(errors="replace")
    return files


class RemoteHost(Host):
    has_own_machine = True

    def __init__(
        self, blueprint: Blueprint, node: Node, shell: Shell, installer: Installer
    ) -> None:
        super().__init__(blueprint, node)
        self.shell = shell
        self.installer = installer
        site = blueprint.placement.site
        self.release = Release(blueprint.placement.version, site["runtime"])
        self.owner = f"{blueprint.id} {node.name}"
        """The mark that tells this node's host from any other."""
        self._data_dir = PurePosixPath(site["data_dir"])

    @property
    def home(self) -> PurePosixPath:
        return self._data_dir / "home"

    @property
    def variables(self) -> dict[str, object]:
        """What every script knows of the node."""
        return {
            "OWNER": self.owner,
            "DATA_DIR": self._data_dir,
            "LOGS": LOGS,
            "RUNTIME": self.release.folder,
            "TOOLS": " ".join(TOOLS),
        }

    def launch(self) -> dict[str, str]:
        low_ports = {"ports below 1024": "yes"} if self._has_low_ports() else {}
        return {"version": self.release.version, "runtime": self.release.folder} | low_ports

    def observe(self) -> Observation:
        try:
            try:
                printed = self._do("observe", **self._system_files())
            except NoAnswer:
                # A connection from before a reboot may only now have been found dead.
                printed = self._do("observe", **self._system_files())
        except SshError as error:
            return Observation(unreachable=str(error))
        found = fields(printed)
        is_ours = found["owner"] == [self.owner]
        if not is_ours and self.node in self.blueprint.departing:
            return Observation()
        return Observation(
            installed=bool(found["installed"]),
            running=is_ours and bool(found["running"]),
            has_data=is_ours and bool(found["has_data"]),
            files=files_in(found["files"]),
        )

    def install(self) -> None:
        self._do("set_up", seconds=1000, ENVIRONMENT=self._environment(), **self._system_files())
        self.installer.install(self.release, self.shell)

    def write_files(self, files: Mapping[str, str]) -> None:
        if LAUNCH in files:
            # Now and not at `start`: until here, the tools must be those of the running node.
            self._do("relaunch", seconds=self._seconds_to_stop, ENVIRONMENT=self._environment())
        if files:
            self._do("write_files", stdin=archive(files))

    def start(self) -> None:
        if not self.observe().running:
            self.installer.activate(self.shell)
            self._do("start", seconds=self._seconds_to_stop)

    def stop(self) -> None:
        self._do("stop", seconds=self._seconds_to_stop)

    def kill(self) -> None:
        self._do("crash")

    def freeze(self, frozen: bool) -> None:
        self._do("signal", SIGNAL="STOP" if frozen else "CONT")

    def clear_data(self) -> None:
        self._say_where(self._do("clear_data", seconds=1000))

    def remove(self) -> None:
        text = f"{script('apt')}\n{script('node')}\nremove"
        self._say_where(self.shell.run_unless_gone(text, self.variables, self._seconds_to_stop))

    def run(
        self, tool: str, arguments: Sequence[str], stdin: str = "", seconds: float | None = 120
    ) -> Completed:
        done = self.shell.attempt(
            f"{script('node')}\nrun_tool {shlex.join([tool, *arguments])}",
            self.variables | {"SECONDS_ALLOWED": seconds or 0},
            [stdin.encode()],
            seconds and seconds + 30,
        )
        if seconds and done.status == _TIMED_OUT:
            raise RabbitryError(f"{tool} gave no answer within {seconds:.0f} s")
        return done

    def reach(self, listener: str) -> tuple[str, int]:
        try:
            return self.shell.reach(self.node.ports[listener])
        except SshError as error:
            raise Unreachable(str(error)) from None

    def log_tail(self, lines: int) -> str:
        try:
            return self._do("log_tail", COUNT=str(lines))
        except SshError as error:
            return f"{error}\n"

    def reboot(self) -> None:
        self.shell.reboot(self._seconds_to_stop)

    def _do(
        self, function: str, stdin: Iterable[bytes] = (), seconds: float = 120, **variables: str
    ) -> str:
        text = f"{script('node')}\n{function}"
        return self.shell.run(text, self.variables | variables, stdin, seconds)

    def _say_where(self, printed: str) -> None:
        if folder := printed.strip():
            log.info("the data of %s is kept there in %s", self.node.label, folder)

    @property
    def _seconds_to_stop(self) -> float:
        return self.blueprint.spec.patience / 1000 + 120

    def _has_low_ports(self) -> bool:
        return min(self.node.ports.values()) < _FIRST_UNPRIVILEGED_PORT

    def _system_files(self) -> dict[str, Any]:
        unit = render(
            "rabbitmq-server.service.j2",
            spec=self.blueprint.spec,
            node=self.node,
            home=self.home,
            data_dir=self._data_dir,
            logs=LOGS,
            capabilities="CAP_NET_BIND_SERVICE" if self._has_low_ports() else "",
        )
        return {"UNIT": unit, "LAUNCHER": script("run")}

    def _environment(self) -> str:
        flags = settings.erlang_flags(self.blueprint, self.home)
        variables = {
            "RUNTIME": self.release.folder,
            "HOME": self.home,
            "LANG": "C.UTF-8",
            "LC_ALL": "C.UTF-8",
            "ERL_CRASH_DUMP_SECONDS": 0,
            "RABBITMQ_NODENAME": self.node.name,
            "RABBITMQ_USE_LONGNAME": str("." in self.node.name).lower(),
            "RABBITMQ_DIST_PORT": self.node.ports["distribution"],
            "RABBITMQ_CONF_ENV_FILE": "/dev/null",
            "RABBITMQ_CONFIG_FILE": self.home / CONF,
            "RABBITMQ_CONFIG_FILES": self.home / "conf.d",
            "RABBITMQ_ADVANCED_CONFIG_FILE": self.home / ADVANCED,
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.home / PLUGINS,
            "RABBITMQ_MNESIA_BASE": self._data_dir / "data",
            "RABBITMQ_LOG_BASE": LOGS,
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": flags,
            "RABBITMQ_CTL_ERL_ARGS": flags,
            # Binding schedulers to cores hurts on machines that share them.
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
        }
        return "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in variables.items())
