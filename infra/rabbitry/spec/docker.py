"""The `docker` target in the cluster file."""

from typing import Literal

from rabbitry.spec.target import TargetSpec


class DockerSpec(TargetSpec):
    kind: Literal["docker"]
