"""Programs from conda-forge, in a cache that all of a user's stacks share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from rabbitry.errors import RabbitryError
from rabbitry.progress import log

if TYPE_CHECKING:
    import rattler

_COMPLETE = ".rabbitry-complete"


class NoSuchPackage(RabbitryError):
    pass


def _cache(platform: str | None) -> Path:
    return platformdirs.user_cache_path("rabbitry") / (platform or "programs")


def prefix(package: str, version: str, platform: str | None = None) -> Path:
    return _cache(platform) / f"{package}-{version}"


def cached_releases(package: str, platform: str | None = None) -> list[str]:
    """Oldest first."""
    found = (marker.parent.name for marker in _cache(platform).glob(f"{package}-*/{_COMPLETE}"))
    releases = [name.removeprefix(f"{package}-") for name in found]
    return sorted(releases, key=lambda release: [int(n) for n in re.findall(r"\d+", release)])


def fetch(package: str, version: str, platform: str | None = None) -> str:
    """The release that `version` (a release or a series) stands for, now in the cache.

    A cached one is preferred, and then the network is not used. `platform` is a conda
    platform such as linux-64; the default is this machine's.
    """
    for release in reversed(cached_releases(package, platform)):
        if f"{release}.".startswith(f"{version}."):
            return release

    import asyncio

    from filelock import FileLock

    _cache(platform).mkdir(parents=True, exist_ok=True)
    with FileLock(_cache(platform) / f"{package}.lock"):
        return asyncio.run(_install(package, version, platform))


async def _install(package: str, version: str, platform: str | None) -> str:
    import rattler
    from rattler import exceptions

    subdir = rattler.Subdir(platform) if platform else rattler.Subdir.current()
    provided = rattler.VirtualPackage.detect() if platform is None else _old_linux()
    log.info("fetching %s %s from conda-forge", package, version)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{package} {version}.*"],
            platforms=[subdir, "noarch"],
            virtual_packages=provided,
        )
        release = next(str(r.version) for r in records if r.name.normalized == package)
        target = prefix(package, release, platform)
        if not (target / _COMPLETE).exists():
            await rattler.install(records, target, platform=subdir, show_progress=False)
            (target / _COMPLETE).touch()
    except exceptions.SolverError:
        raise NoSuchPackage(f"conda-forge has no {package} {version} for {subdir}") from None
    except (exceptions.GatewayError, exceptions.InstallerError) as error:
        cause = str(error).strip().splitlines()[0]
        raise RabbitryError(
            f"cannot fetch {package} {version} from conda-forge: {cause}"
        ) from None
    return release


def _old_linux() -> list["rattler.GenericVirtualPackage"]:
    import rattler
    from rattler.package.build_string import BuildString

    build = BuildString("0")
    return [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), build)
        for name, version in (("__unix", "0"), ("__linux", "3.10"), ("__glibc", "2.17"))
    ]
