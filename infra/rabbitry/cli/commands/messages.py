"""The commands that move a queue's messages."""

from typing import Annotated

import typer

from rabbitry.cli.app import DEFAULT_STACK, FileOption, StackOption, app

QueueArgument = Annotated[
    str, typer.Argument(metavar="VHOST/QUEUE", help="The queue; in the vhost /, write /QUEUE.")
]


@app.command()
def replay(
    queue: QueueArgument, file: FileOption = None, stack: StackOption = DEFAULT_STACK
) -> None:
    """Return a queue's parked messages to it."""
    from rabbitry.cli.stack_state import open_deployment

    deployment = open_deployment(stack, file)
    from rabbitry.operations.topology import replaying

    print(f"Returned {replaying.replay(deployment, queue):,} parked messages to {queue}.")


@app.command()
def migrate(
    queue: QueueArgument, file: FileOption = None, stack: StackOption = DEFAULT_STACK
) -> None:
    """Give a queue the type and arguments that the file now says, keeping its messages."""
    from rabbitry.cli import cluster_file
    from rabbitry.cli.stack_state import open_deployment
    from rabbitry.cli.workspace import Workspace
    from rabbitry.operations.deployment import Deployment
    from rabbitry.operations.topology import migration

    spec = cluster_file.read_valid(Workspace(stack, file))
    blueprint = open_deployment(stack, file).blueprint.model_copy(update={"spec": spec})
    print(f"The {migration.migrate(Deployment(blueprint), queue)}.")
    print("Run `rabbitry up` for the rest of the file.")
