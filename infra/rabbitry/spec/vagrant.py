"""The `vagrant` target in the cluster file."""

from typing import Literal

from rabbitry.spec.target import TargetSpec


class VagrantSpec(TargetSpec):
    kind: Literal["vagrant"]
