"""The command that draws a cluster file's topology."""

from typing import Annotated

import typer

from rabbitry.cli.app import DEFAULT_STACK, FileOption, StackOption, app
from rabbitry.errors import BadInput, nearest


@app.command()
def graph(
    file: FileOption = None,
    stack: StackOption = DEFAULT_STACK,
    vhost: Annotated[str | None, typer.Option(help="Draw only this vhost.")] = None,
) -> None:
    """Print the topology as a Mermaid flowchart, with who may write and read."""
    from rabbitry.cli import cluster_file
    from rabbitry.cli.workspace import Workspace
    from rabbitry.plan.graph import Graph
    from rabbitry.plan.rules.holdings import Holdings
    from rabbitry.plan.topology import expand
    from rabbitry.spec.versions import Version

    spec = cluster_file.read_valid(Workspace(stack, file))
    version = Version.parse(spec.version)
    topology = expand(spec, version)
    vhosts = [key.name for key, _ in topology.of("vhost")]
    if vhost is not None and vhost not in vhosts:
        raise BadInput(f"no vhost {vhost}{nearest(vhost, vhosts)}")
    drawing = Graph(spec, Holdings.of_file(spec, version, topology))
    print(drawing.mermaid([vhost] if vhost else vhosts))
