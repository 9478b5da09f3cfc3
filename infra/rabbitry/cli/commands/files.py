"""The commands that need only the cluster file."""

import re
from pathlib import Path
from typing import Annotated

import typer

from rabbitry.cli.app import DEFAULT_STACK, FileOption, StackOption, app
from rabbitry.errors import BadInput, Fault, RabbitryError
from rabbitry.progress import log


@app.command()
def init(
    name: Annotated[str | None, typer.Argument(help="Default: the folder's name.")] = None,
    file: FileOption = None,
) -> None:
    """Write a cluster file to start from, and its JSON Schema for editors."""
    import json

    from rabbitry.cli.workspace import DEFAULT_FILE
    from rabbitry.plan.node_files import render
    from rabbitry.spec import loading
    from rabbitry.spec.cluster import ClusterSpec
    from rabbitry.spec.source import Source

    file = file or DEFAULT_FILE
    name = name or re.sub(r"[^a-z0-9]+", "-", Path.cwd().name.lower())[:40].strip("-") or "dev"
    spec, faults = loading.parse(Source({"name": name}))
    if spec is None:
        raise BadInput(*faults)
    if file.exists():
        raise RabbitryError(f"{file} exists already")
    schema_file = file.with_name("cluster.schema.json")
    file.parent.mkdir(parents=True, exist_ok=True)
    schema_file.write_text(json.dumps(ClusterSpec.model_json_schema(), indent=2) + "\n")
    file.write_text(render("cluster.yaml.j2", spec=spec, schema=schema_file.name))
    print(f"Wrote {file}. Next: rabbitry up" + ("" if file == DEFAULT_FILE else f" -f {file}"))


@app.command()
def schema() -> None:
    """Print the JSON Schema of the cluster file."""
    from rabbitry.cli.printing import print_json
    from rabbitry.spec.cluster import ClusterSpec

    print_json(ClusterSpec.model_json_schema())


StrictOption = Annotated[bool, typer.Option("--strict", help="Fail when a rule warns.")]


def refuse_advice(advice: list[Fault]) -> None:
    if advice:
        rules = "1 rule warns" if len(advice) == 1 else f"{len(advice)} rules warn"
        raise RabbitryError(
            f"{rules}, and --strict allows none; fix each, or list it in `silence`"
        )


@app.command()
def check(
    file: FileOption = None, stack: StackOption = DEFAULT_STACK, strict: StrictOption = False
) -> None:
    """Check the cluster file. Needs no cluster."""
    from rabbitry.cli import cluster_file
    from rabbitry.cli.workspace import Workspace
    from rabbitry.operations.drafting import all_faults
    from rabbitry.plan import checks, memory, topology
    from rabbitry.spec.versions import Version

    source = cluster_file.read(Workspace(stack, file))
    checked = checks.check(source)
    if (faults := all_faults(source, checked)) or checked.spec is None:
        raise BadInput(*faults)
    for warning in checked.warnings + checked.advice:
        log.warning("%s", warning)
    if strict:
        refuse_advice(checked.advice)
    spec = checked.spec
    nodes = "1 node" if spec.node_count == 1 else f"{spec.node_count} nodes"
    print(f"{spec.name} is valid: RabbitMQ {spec.version}, {nodes}, target {spec.target.kind}")
    estimate = memory.estimate(spec, topology.expand(spec, Version.parse(spec.version)))
    print(f"Idle memory: {estimate}")
    if (limit := spec.broker.memory_limit) and estimate.per_node > limit:
        log.warning("that is above broker.memory_limit, so idle nodes would block publishers")


@app.command()
def render(file: FileOption = None, stack: StackOption = DEFAULT_STACK) -> None:
    """Print a node's config files, with stand-ins for names, ports and secrets."""
    from rabbitry.cli import cluster_file
    from rabbitry.cli.workspace import Workspace
    from rabbitry.operations.drafting import sample_files

    spec = cluster_file.read_valid(Workspace(stack, file))
    for name, text in sample_files(spec, spec.version).items():
        print(f"==> {name} <==\n{text}")
