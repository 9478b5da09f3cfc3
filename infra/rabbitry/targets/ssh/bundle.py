"""RabbitMQ and Erlang, sent from the operator's machine."""

import platform
import sys
from collections.abc import Callable
from pathlib import Path

from rabbitry.errors import BadInput, Fault, RabbitryError
from rabbitry.progress import log
from rabbitry.spec.versions import Version
from rabbitry.targets.runtime import Runtime
from rabbitry.targets.ssh.facts import Facts
from rabbitry.targets.ssh.installer import Installer, Release
from rabbitry.targets.ssh.shell import Shell, script

_RUNTIMES = "/opt/rabbitry/runtimes"
_OLDEST_GLIBC = (2, 17)
_USUAL_ARCHITECTURE = "x86_64"
_CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}
_ELF_MACHINES = {62: "x86_64", 183: "aarch64", 21: "ppc64le", 243: "riscv64"}


class Bundle(Installer):
    """The build from conda-forge."""

    def choose(self, version: str, any_host: Callable[[], Shell]) -> Release:
        if not Version.parse(version).is_release:
            version = self._runtime(version, _USUAL_ARCHITECTURE).version
        return Release(version, f"{_RUNTIMES}/{version}")

    def objections(self, release: Release, facts: Facts) -> list[str]:
        if facts.glibc < _OLDEST_GLIBC:
            return ["the bundle needs glibc 2.17 or later"]
        try:
            self._runtime(release.version, facts.architecture)
        except (BadInput, KeyError):
            return [
                f"there is no bundle of RabbitMQ {release.version} for {facts.architecture}; "
                "choose another version, name your own in target.runtime, "
                "or use `install: packages`"
            ]
        return []

    def install(self, release: Release, shell: Shell) -> None:
        from rabbitry.targets.ssh.packing import packed

        variables = {"RUNTIME": release.folder}
        if architecture := shell.run('[ -d "$RUNTIME" ] || uname -m', variables).strip():
            root = self._runtime(release.version, architecture).root
            archive = packed(root, may_change=bool(self.options.runtime))
            log.info("sending RabbitMQ %s to %s", release.version, shell.name)
            variables["SHA256"] = archive.sha256
            shell.run(script("bundle"), variables, archive.chunks(), seconds=3600)

    def local_toolbox(self, version: str) -> Runtime | None:
        if (sys.platform, platform.machine()) != ("linux", _USUAL_ARCHITECTURE):
            return None
        return self._runtime(version, _USUAL_ARCHITECTURE)

    def _runtime(self, version: str, architecture: str) -> Runtime:
        return Runtime.fetch(version, _CONDA_PLATFORMS[architecture])


class OwnBundle(Bundle):
    """The user's installation. Without an Erlang in it, it takes the host's."""

    def choose(self, version: str, any_host: Callable[[], Shell]) -> Release:
        from rabbitry.targets.ssh.packing import packed

        try:
            found = Version.parse(self._own().version)
            if not Version.parse(self.spec.version).admits(found):
                raise ValueError(f"holds RabbitMQ {found}, but `version` is {self.spec.version}")
            digest = packed(self._own().root, may_change=True).sha256
        except (ValueError, RabbitryError, OSError) as error:
            raise BadInput(Fault(("target", "runtime"), str(error))) from None
        return Release(str(found), f"{_RUNTIMES}/{found}-{digest[:12]}")

    def objections(self, release: Release, facts: Facts) -> list[str]:
        emulator = next(self._own().root.glob("**/bin/beam.smp"), None)
        if emulator is None:
            has_erlang = "erl" in facts.programs
            return [] if has_erlang else ["it has no Erlang, and target.runtime brings none"]
        with emulator.open("rb") as stream:
            header = stream.read(20)
        built_for = _ELF_MACHINES.get(int.from_bytes(header[18:], "little"), facts.architecture)
        if not header.startswith(b"\x7fELF") or built_for != facts.architecture:
            return [f"target.runtime is not built for Linux on {facts.architecture}"]
        return []

    def local_toolbox(self, version: str) -> None:
        return None

    def _runtime(self, version: str, architecture: str) -> Runtime:
        return self._own()

    def _own(self) -> Runtime:
        from rabbitry.targets.ssh.packing import unpacked

        path = Path(self.options.runtime or "")
        return Runtime(unpacked(path) if path.is_file() else path)
