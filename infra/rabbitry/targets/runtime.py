"""A RabbitMQ installation on the operator's machine: from conda-forge, or the user's own."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rabbitry.broker.tools import Completed
from rabbitry.errors import BadInput, Fault, RabbitryError
from rabbitry.plan.blueprint import Blueprint
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.versions import Version
from rabbitry.targets import conda

PACKAGE = "rabbitmq-server"


def pinned_version(spec: ClusterSpec, previous: Blueprint | None) -> str:
    """The release in use while the file still admits it, or else what the file says."""
    if previous and Version.parse(spec.version).admits(previous.version):
        return previous.placement.version
    return spec.version


@dataclass(frozen=True)
class Runtime:
    root: Path

    @classmethod
    def fetch(cls, version: str, platform: str | None = None) -> "Runtime":
        try:
            release = conda.fetch(PACKAGE, version, platform)
        except conda.NoSuchPackage as error:
            way = "choose another version, or name an installation in target.runtime"
            raise BadInput(Fault(("version",), f"{error}; {way}")) from None
        return cls(conda.prefix(PACKAGE, release, platform))

    @classmethod
    def own(cls, root: str, spec: ClusterSpec) -> "Runtime":
        """The user's installation, checked against the file's version."""
        runtime, path = cls(Path(root)), ("target", "runtime")
        try:
            release = Version.parse(runtime.version)
        except (ValueError, RabbitryError) as error:
            raise BadInput(Fault(path, str(error))) from None
        if not Version.parse(spec.version).admits(release):
            message = f"holds RabbitMQ {release}, but `version` is {spec.version}"
            raise BadInput(Fault(path, message))
        if not shutil.which("erl", path=runtime.search_path):
            raise BadInput(Fault(path, f"no erl in {root}/bin or on PATH"))
        return runtime

    @property
    def home(self) -> Path:
        """The folder with the broker's sbin and plugins."""
        for folder in (self.root / "lib/rabbitmq", self.root):
            if (folder / "sbin/rabbitmq-server").exists():
                return folder
        raise RabbitryError(f"no sbin/rabbitmq-server in {self.root} or its lib/rabbitmq")

    @property
    def version(self) -> str:
        for core in self.home.glob("plugins/rabbit_common-*"):
            return core.name.removeprefix("rabbit_common-").removesuffix(".ez")
        raise RabbitryError(f"{self.home}/plugins holds no RabbitMQ")

    @property
    def search_path(self) -> str:
        return os.pathsep.join((str(self.root / "bin"), os.environ.get("PATH", os.defpath)))

    def command(self, tool: str) -> str:
        if any(char.isspace() for char in str(self.root)):
            raise RabbitryError(
                f"RabbitMQ's scripts cannot run from {self.root}, which has a space in it; "
                "set XDG_CACHE_HOME or target.runtime to a folder without one"
            )
        return tool if tool == "erl" else str(self.home / "sbin" / tool)

    def environment(self) -> dict[str, str]:
        """Built from nothing: the caller's own carries Pulumi's passphrase."""
        return {"PATH": self.search_path, "LANG": "C.UTF-8", "ERL_CRASH_DUMP_SECONDS": "0"}

    def run(
        self,
        tool: str,
        arguments: Sequence[str],
        stdin: str = "",
        seconds: float | None = 120,
        variables: Mapping[str, str] | None = None,
    ) -> Completed:
        libraries = {"ERL_LIBS": str(self.home / "plugins")} if tool == "erl" else {}
        environment = {"HOME": str(self.root), **self.environment(), **libraries}
        try:
            done = subprocess.run(
                [self.command(tool), *arguments],
                input=stdin,
                env=environment | dict(variables or {}),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise RabbitryError(f"{tool} gave no answer within {seconds:.0f} s") from None
        return Completed(done.returncode, done.stdout, done.stderr)
