"""The `docker` target in the cluster file."""

import re
from ipaddress import ip_address
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rabbitry.spec.base import Size
from rabbitry.spec.target import TargetSpec

_IMAGE = re.compile(
    r"([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*"
    r"(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?",
    re.ASCII,
)


def _image(text: str) -> str:
    if not _IMAGE.fullmatch(text.strip()):
        raise ValueError(f"{text!r} is not an image name; write one like rabbitmq:4.2-management")
    return text.strip()


ImageName = Annotated[str, Field(max_length=512), AfterValidator(_image)]


def _address(text: str) -> str:
    try:
        return str(ip_address("127.0.0.1" if text == "localhost" else text.strip()))
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address; 0.0.0.0 means all of them") from None


class DockerSpec(TargetSpec):
    """One container for each node, on the engine that the `docker` command would use."""

    kind: Literal["docker"]
    image: ImageName | None = None
    """An image laid out like the official one. Default: rabbitmq:<version>-management."""
    publish_on: Annotated[str, AfterValidator(_address)] = "127.0.0.1"
    """The address of the engine's machine on which the nodes' ports are published."""
    memory: Annotated[Size, Field(ge=256 * 1000**2)] | None = None
    """Each container's memory limit. Publishers are held at 60% of it."""
    cpus: Annotated[float, Field(ge=0.1, allow_inf_nan=False)] | None = None
    """How many CPUs each container may use."""
    open_files: Annotated[int, Field(ge=1024)] | None = None
    """Each node's limit on open files. Default: 65536, or the engine's own if that is lower."""
