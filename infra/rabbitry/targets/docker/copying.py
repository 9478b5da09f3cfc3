"""A node's files, through a container that has its volume. The container need not run."""

import io
import tarfile
import time
from collections.abc import Mapping
from pathlib import PurePosixPath

from docker.errors import NotFound

from rabbitry.errors import RabbitryError
from rabbitry.plan.node_files import COOKIE
from rabbitry.targets.docker.engine import Engine
from rabbitry.targets.docker.layout import BROKER_USER, HOME, VOLUME


def read(engine: Engine, container: str, path: PurePosixPath = HOME) -> dict[str, str]:
    """The file, or the files directly in the folder, by name."""
    with engine.trying(f"read {path}"):
        try:
            packed = b"".join(engine.api.get_archive(container, str(path))[0])
        except NotFound:
            _require_container(engine, container)
            return {}
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        return {
            PurePosixPath(member.name).name: content.read().decode(errors="replace")
            for member in archive
            if member.isfile() and member.name.count("/") <= 1
            if (content := archive.extractfile(member))
        }


def exists(engine: Engine, container: str, path: PurePosixPath) -> bool:
    api = engine.api
    url = f"{api.base_url}/v{api.api_version}/containers/{container}/archive"
    with engine.trying(f"look for {path}"):
        status = api.head(url, params={"path": str(path)}, timeout=api.timeout).status_code
        if status == 404:
            _require_container(engine, container)
        elif status != 200:
            raise RabbitryError(f"Docker could not look for {path}: status {status}")
    return status == 200


def _require_container(engine: Engine, container: str) -> None:
    """The engine answers alike for a missing file and for a container that just went away."""
    engine.api.inspect_container(container)


def write(
    engine: Engine, container: str, files: Mapping[str, str], owner: tuple[int, int]
) -> None:
    """In one request, during which the engine lets no other copy in or out."""

    def entry(path: PurePosixPath, kind: bytes, mode: int) -> tarfile.TarInfo:
        made = tarfile.TarInfo(str(path.relative_to(VOLUME)))
        made.type, made.mode, made.mtime = kind, mode, int(time.time())
        made.uid, made.gid = owner
        made.uname = made.gname = BROKER_USER
        return made

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(entry(HOME, tarfile.DIRTYPE, 0o700))
        for name, text in files.items():
            file, content = entry(HOME / name, tarfile.REGTYPE, 0o600), text.encode()
            file.size = len(content)
            archive.addfile(file, io.BytesIO(content))
        if COOKIE in files:
            # The image makes the volume itself the HOME of the broker and of its tools.
            link = entry(VOLUME / COOKIE, tarfile.SYMTYPE, 0o777)
            link.linkname = f"{HOME.name}/{COOKIE}"
            archive.addfile(link)
    with engine.trying(f"write to {HOME}"):
        engine.api.put_archive(container, str(VOLUME), packed.getvalue())
