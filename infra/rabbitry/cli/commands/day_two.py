"""The commands that work on a cluster between edits of its file."""

from pathlib import Path
from typing import Annotated

import typer

from rabbitry.cli.app import DEFAULT_STACK, FileOption, StackOption, YesOption, app, confirm
from rabbitry.cli.commands.deploy import run_up
from rabbitry.errors import BadInput, RabbitryError

NodeArgument = Annotated[str, typer.Argument(help="A node's number or name.")]


@app.command()
def restart(
    nodes: Annotated[list[str] | None, typer.Argument(help="Default: all nodes.")] = None,
    file: FileOption = None,
    stack: StackOption = DEFAULT_STACK,
    yes: YesOption = False,
    reboot: Annotated[bool, typer.Option("--reboot", help="Reboot each host too.")] = False,
) -> None:
    """Restart nodes one at a time, each only when the others can carry its queues."""
    from rabbitry.cli.stack_state import open_deployment

    deployment = open_deployment(stack, file)
    from rabbitry.operations import disturbance, restart
    from rabbitry.operations.survey import Survey
    from rabbitry.verify import smoke

    chosen = [deployment.blueprint.find_node(node) for node in nodes or ()] or deployment.nodes
    if reboot and not deployment.host(chosen[0]).has_own_machine:
        raise BadInput("--reboot is for nodes on machines of their own")
    for line in disturbance.of_restarting(deployment, chosen, Survey.take(deployment)):
        print(line, flush=True)
    if not yes:
        confirm(f"Restart {', '.join(node.label for node in chosen)}?")
    restart.roll(deployment, chosen, reboot=reboot)
    smoke.require_pass(deployment)


@app.command()
def drain(node: NodeArgument, file: FileOption = None, stack: StackOption = DEFAULT_STACK) -> None:
    """Move clients and leaders off a node, until `revive`."""
    from rabbitry.cli.stack_state import open_deployment
    from rabbitry.operations import restart

    deployment = open_deployment(stack, file)
    restart.drain(deployment, deployment.blueprint.find_node(node))


@app.command()
def revive(
    node: NodeArgument, file: FileOption = None, stack: StackOption = DEFAULT_STACK
) -> None:
    """Put a drained node back into service."""
    from rabbitry.cli.stack_state import open_deployment
    from rabbitry.operations import restart

    deployment = open_deployment(stack, file)
    restart.revive(deployment, deployment.blueprint.find_node(node))


@app.command()
def replace(
    node: NodeArgument,
    file: FileOption = None,
    stack: StackOption = DEFAULT_STACK,
    yes: YesOption = False,
) -> None:
    """Wipe a node, and have it join anew and get its replicas back."""
    from rabbitry.cli import cluster_file
    from rabbitry.cli.stack_state import open_deployment
    from rabbitry.cli.workspace import Workspace
    from rabbitry.operations import restart
    from rabbitry.operations.deployment import Deployment

    # From the file, since a broken node may be the very thing that keeps `up` from storing it.
    allowed = {"allow_data_loss": cluster_file.read_valid(Workspace(stack, file)).allow_data_loss}
    stored = open_deployment(stack, file).blueprint
    blueprint = stored.model_copy(update={"spec": stored.spec.model_copy(update=allowed)})
    chosen = blueprint.find_node(node)
    if not yes:
        confirm(f"Wipe the data of {chosen.label}?")
    restart.blank(Deployment(blueprint), chosen)
    run_up(stack, file, yes=True)


@app.command()
def rotate(
    names: Annotated[list[str], typer.Argument(help="admin, cookie, or services and users.")],
    file: FileOption = None,
    stack: StackOption = DEFAULT_STACK,
    yes: YesOption = False,
    retire: Annotated[
        bool, typer.Option("--retire", help="Only remove these accounts' earlier logins.")
    ] = False,
) -> None:
    """Replace generated secrets. A service's earlier login works until it is retired."""
    run_up(stack, file, yes, **{"retire" if retire else "rotate": names})


@app.command()
def adopt(
    file: FileOption = None,
    stack: StackOption = DEFAULT_STACK,
    yes: YesOption = False,
    cluster_id: Annotated[
        str | None, typer.Option("--id", help="Which, of several clusters with the file's name.")
    ] = None,
) -> None:
    """Rebuild a lost stack from the nodes that rabbitry made."""
    run_up(stack, file, yes, adopt=True, cluster_id=cluster_id)


@app.command()
def backup(
    output: Annotated[
        Path | None, typer.Argument(help="Default: beside the automatic ones.")
    ] = None,
    file: FileOption = None,
    stack: StackOption = DEFAULT_STACK,
) -> None:
    """Save the definitions: vhosts, users, policies, exchanges and queues, but no messages."""
    from rabbitry.cli.stack_state import open_deployment
    from rabbitry.operations import backup

    print(backup.save(open_deployment(stack, file), output))


@app.command()
def restore(
    saved: Annotated[Path, typer.Argument(help="A file from `rabbitry backup`.")],
    file: FileOption = None,
    stack: StackOption = DEFAULT_STACK,
    yes: YesOption = False,
) -> None:
    """Bring back the objects of a backup that the cluster lacks. Changes and removes none."""
    from rabbitry.cli.stack_state import open_deployment
    from rabbitry.operations import backup

    deployment = open_deployment(stack, file)
    missing = backup.missing(deployment, saved)
    for key in missing:
        print(f"+ {key}")
    if missing and not yes:
        confirm("Restore these?")
    backup.restore(deployment, missing)
    print("Restored." if missing else "The cluster has every object of the backup.")


@app.command()
def certificate(
    name: Annotated[str, typer.Argument(help="The client's name.")],
    file: FileOption = None,
    stack: StackOption = DEFAULT_STACK,
) -> None:
    """Write NAME.pem: a client certificate from the cluster's generated CA, with its key."""
    from rabbitry.cli.stack_state import open_deployment
    from rabbitry.plan.certificates import issue_for_client
    from rabbitry.private_files import write_private

    blueprint = open_deployment(stack, file).blueprint
    certificates, tls = blueprint.secrets.certificates, blueprint.spec.active_tls
    if certificates is None or tls is None:
        raise RabbitryError("TLS is off; set `tls: on` and run `rabbitry up`")
    write_private(Path(f"{name}.pem"), issue_for_client(certificates, name, tls).pem)
    print(f"{name}.pem")
