"""RabbitMQ and Erlang from apt."""

import base64
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from rabbitry.errors import BadInput, Fault, RabbitryError
from rabbitry.progress import log
from rabbitry.spec.ssh import Mirror
from rabbitry.spec.versions import Version
from rabbitry.targets.ssh.facts import Facts
from rabbitry.targets.ssh.installer import Installer, Release
from rabbitry.targets.ssh.shell import Shell, script

TEAM_FINGERPRINT = "0A9AF2115F4687BD29803A206B73A36E6026DFCA"
TEAM_KEY_SERVER = "https://keys.openpgp.org/vks/v1/by-fingerprint"
TEAM_SERVERS = ("https://deb1.rabbitmq.com", "https://deb2.rabbitmq.com")
_UPSTREAM_VERSION = re.compile(r"^(?:\d+:)?(\d+)\.(\d+)\.(\d+)(?:[-+]|$)", re.MULTILINE)
_SECONDS = 1800


class Packages(Installer):
    def choose(self, version: str, any_host: Callable[[], Shell]) -> Release:
        wanted = Version.parse(version)
        if not wanted.is_release:
            wanted = self._newest(wanted, any_host())
        return Release(str(wanted), f"/usr/lib/rabbitmq/lib/rabbitmq_server-{wanted}")

    def _newest(self, wanted: Version, shell: Shell) -> Version:
        done = shell.attempt(f"{script('apt')}\nlist_releases", self._sources(), seconds=_SECONDS)
        found = _UPSTREAM_VERSION.findall(done.stdout)
        offered = sorted({Version(tuple(map(int, numbers))) for numbers in found})
        if fitting := [release for release in offered if wanted.admits(release)]:
            return fitting[-1]
        if not offered:
            complaint = "\n  ".join(done.stderr.strip().splitlines()[:6])
            raise RabbitryError(f"{shell.name}: apt offers no RabbitMQ. {complaint}".strip())
        newest = ", ".join(map(str, {release.series: release for release in offered}.values()))
        message = f"apt on {shell.name} offers no RabbitMQ {wanted}; it has {newest}"
        raise BadInput(Fault(("version",), message))

    def objections(self, release: Release, facts: Facts) -> list[str]:
        return [] if "apt-get" in facts.programs else ["it has no apt; use `install: bundle`"]

    def require_offered(self, release: Release, shell: Shell) -> None:
        self._newest(Version.parse(release.version), shell)

    def install(self, release: Release, shell: Shell) -> None:
        variables = {"RUNTIME": release.folder, "RELEASE": release.version}
        if not shell.run(f"{script('apt')}\nis_held && echo yes || true", variables):
            log.info("fetching the packages of RabbitMQ %s on %s", release.version, shell.name)
            text = f"{script('apt')}\nfetch_packages"
            shell.run(text, variables | self._sources(), seconds=_SECONDS)

    def activate(self, shell: Shell) -> None:
        shell.run(f"{script('apt')}\n. /opt/rabbitry/env\nswitch_packages", {}, seconds=_SECONDS)

    def _sources(self) -> dict[str, str]:
        """Lines of sources.list, in which the host fills in the words between @ signs."""
        keys: dict[str, bytes] = {}
        lines = []
        for index, mirror in enumerate(self.options.mirrors):
            key = _key_of(mirror, index)
            # apt tells the two formats of a key by the file's ending.
            name = f"mirror{index + 1}.{'asc' if b'BEGIN PGP' in key else 'gpg'}"
            keys[name] = key
            suite = mirror.suite or "@RELEASE@"
            parts = "" if suite.endswith("/") else " ".join(mirror.components)
            lines.append(f"deb [signed-by=@KEYS@/{name}] {mirror.url} {suite} {parts}")
        if not self.options.mirrors and self.options.repository != "distribution":
            keys["team.asc"] = _downloaded(f"{TEAM_KEY_SERVER}/{TEAM_FINGERPRINT}")
            lines = [
                # With the fingerprint there, apt takes no other key that the download may hold.
                f"deb [arch=amd64 signed-by=@KEYS@/team.asc,{TEAM_FINGERPRINT}] "
                f"{server}/{product}/@DISTRIBUTION@/@RELEASE@ @RELEASE@ main"
                for product in ("rabbitmq-erlang", "rabbitmq-server")
                for server in TEAM_SERVERS
            ]
        encoded = [f"{name} {base64.b64encode(key).decode()}" for name, key in keys.items()]
        return {"SOURCES": "\n".join(lines), "KEYS": "\n".join(encoded)}


def _key_of(mirror: Mirror, index: int) -> bytes:
    try:
        return Path(mirror.key).read_bytes()
    except OSError as error:
        path = ("target", "mirrors", index, "key")
        raise BadInput(Fault(path, f"cannot read {mirror.key}: {error.strerror}")) from None


@cache
def _downloaded(url: str) -> bytes:
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=30) as answer:
            return bytes(answer.read())
    except OSError as error:
        raise RabbitryError(
            f"cannot fetch Team RabbitMQ's signing key from {url}: {error}. "
            "Without the internet, use target.mirrors or `install: bundle`"
        ) from None
