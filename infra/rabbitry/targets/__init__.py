"""Where nodes run. Each kind is a package with a `TARGET`, loaded only when a spec names it."""

from importlib import import_module

from rabbitry.spec.cluster import ClusterSpec
from rabbitry.targets.host import Target


def target_of(spec: ClusterSpec) -> Target:
    target: Target = import_module(f"{__name__}.{spec.target.kind}").TARGET
    return target
