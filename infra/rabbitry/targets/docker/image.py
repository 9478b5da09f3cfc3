"""Choosing the nodes' image, and learning what it holds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from docker.errors import APIError, NotFound

from rabbitry.broker.tools import Completed
from rabbitry.errors import BadInput, Fault, RabbitryError
from rabbitry.plan.blueprint import Blueprint
from rabbitry.progress import log
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.versions import Version
from rabbitry.targets.docker import layout, running
from rabbitry.targets.docker.engine import Engine
from rabbitry.targets.runtime import pinned_version

_PROBE = f"""
set -e
command -v rabbitmq-server >/dev/null || {{ echo 'no rabbitmq-server on its PATH' >&2; exit 1; }}
core=$(ls -d "$RABBITMQ_HOME"/plugins/rabbit_common-*)
core=${{core##*/rabbit_common-}}
user=$(id -u {layout.BROKER_USER})
echo "${{core%.ez}} $user:$(id -g {layout.BROKER_USER}) $(ulimit -Hn)"
"""


@dataclass(frozen=True)
class Image:
    engine: Engine
    id: str
    version: str
    owner: str
    """The broker's user and group, as in 999:999."""
    most_open_files: str
    """What the engine allows its containers."""

    @property
    def site(self) -> dict[str, str]:
        return {"image_id": self.id, "owner": self.owner, "most_open_files": self.most_open_files}

    def run(
        self, tool: str, arguments: Sequence[str], stdin: str = "", seconds: float | None = 120
    ) -> Completed:
        with running.borrowed(self.engine, self.id) as container:
            return running.execute(self.engine, container, [tool, *arguments], stdin, seconds)


def choose(engine: Engine, spec: ClusterSpec, previous: Blueprint | None) -> Image:
    """The image in use stays when its tag moves, unless it is the user's own, rebuilt."""
    named = layout.target_spec(spec).image
    reference = named or f"rabbitmq:{pinned_version(spec, previous)}-management"
    key = ("target", "image") if named else ("version",)
    wanted = Version.parse(spec.version)
    try:
        in_use = _in_use(engine, previous)
        is_pinned = previous and layout.target_spec(previous.spec).image == named
        if in_use and is_pinned and wanted.admits(Version.parse(in_use.version)):
            tagged = local_id(engine, named) if named else None
            rebuilt = _probed(engine, tagged) if tagged and tagged != in_use.id else in_use
            return rebuilt if rebuilt.version == in_use.version else in_use
        image = _probed(engine, fetch(engine, reference, "target.image"))
        release = Version.parse(image.version)
    except ValueError as error:
        raise BadInput(Fault(key, f"{reference} {error}")) from None
    if not wanted.admits(release):
        message = f"{reference} holds RabbitMQ {release}, but `version` is {spec.version}"
        raise BadInput(Fault(key, message))
    return image


def _in_use(engine: Engine, previous: Blueprint | None) -> Image | None:
    if previous is None or not local_id(engine, previous.placement.site["image_id"]):
        return None
    site, version = previous.placement.site, previous.placement.version
    return Image(engine, site["image_id"], version, site["owner"], site["most_open_files"])


def local_id(engine: Engine, reference: str) -> str | None:
    with engine.trying(f"inspect the image {reference}"), suppress(NotFound):
        return str(engine.api.inspect_image(reference)["Id"])
    return None


def fetch(engine: Engine, reference: str, key: str) -> str:
    """The image's id, once it is on the engine. `key` is where the file can name another."""
    if found := local_id(engine, reference):
        return found
    log.info("pulling %s", reference)
    with engine.trying(f"pull {reference}"):
        try:
            events = engine.api.pull(reference, stream=True, decode=True)
            cause = next((event["error"] for event in events if "error" in event), None)
        except APIError as error:
            cause = error.explanation
    if found := local_id(engine, reference):
        return found
    raise RabbitryError(
        f"the image {reference} is not on the engine and cannot be pulled "
        f"({' '.join(str(cause).split())}); load or build it, or name another in {key}"
    )


@lru_cache(maxsize=4)
def _probed(engine: Engine, image_id: str) -> Image:
    try:
        with running.borrowed(engine, image_id) as container:
            done = running.execute(engine, container, ["sh", "-c", _PROBE], user="0")
    except RabbitryError as error:
        done = Completed(1, "", str(error))
    if done.status != 0:
        cause = " ".join((done.stderr or done.stdout).split())
        raise ValueError(f"is not laid out like the official RabbitMQ image: {cause}")
    return Image(engine, image_id, *done.stdout.split())
