"""The `ssh` target in the cluster file."""

from typing import Literal

from rabbitry.spec.target import TargetSpec


class SshSpec(TargetSpec):
    kind: Literal["ssh"]
