"""The commands that run the Pulumi engine."""

import shlex
import sys
from pathlib import Path
from typing import Any

import typer

from rabbitry.cli.app import (
    DEFAULT_STACK,
    PASS_THROUGH,
    FileOption,
    StackOption,
    YesOption,
    app,
    confirm,
)
from rabbitry.cli.commands.files import StrictOption, refuse_advice
from rabbitry.errors import RabbitryError

_UNASKED = ("--yes", "--skip-preview")


def run_up(stack: str, file: Path | None, yes: bool, **request: Any) -> None:
    from rabbitry.cli.engine import Engine
    from rabbitry.cli.printing import print_outputs
    from rabbitry.cli.workspace import Workspace

    engine = Engine(Workspace(stack, file))
    if not yes and engine.perform("preview", request=request)["changes"]:
        confirm("Make these changes?")
    report = engine.perform("up", *_UNASKED, request=request)
    print("The cluster matches its file." if report["changes"] else "Nothing to change.")
    print_outputs(report["outputs"] | {"services": {}, "users": {}})
    option = "" if stack == DEFAULT_STACK else f" -s {stack}"
    print(f"Passwords and all logins: rabbitry outputs{option} --show-secrets")


@app.command()
def up(
    file: FileOption = None, stack: StackOption = DEFAULT_STACK, yes: YesOption = False
) -> None:
    """Make the cluster match its file, and smoke-test it."""
    run_up(stack, file, yes)


@app.command()
def preview(
    file: FileOption = None, stack: StackOption = DEFAULT_STACK, strict: StrictOption = False
) -> None:
    """Show what `up` would do."""
    from rabbitry.cli.engine import Engine
    from rabbitry.cli.workspace import Workspace

    report = Engine(Workspace(stack, file)).perform("preview", request={})
    print("`rabbitry up` would make these changes." if report["changes"] else "Nothing to change.")
    if strict:
        from rabbitry.cli import cluster_file
        from rabbitry.plan import checks

        refuse_advice(checks.check(cluster_file.read(Workspace(stack, file))).advice)


@app.command()
def down(
    file: FileOption = None, stack: StackOption = DEFAULT_STACK, yes: YesOption = False
) -> None:
    """Remove the cluster and its data."""
    from rabbitry.cli import cluster_file
    from rabbitry.cli.engine import Engine
    from rabbitry.cli.workspace import Workspace

    engine = Engine(Workspace(stack, file))
    protect = cluster_file.protect_key(engine.workspace)
    if protect:
        raise RabbitryError("the cluster is protected; set `protect: false` in its file first")
    if not yes:
        confirm(f"Remove the cluster of the stack {stack}, with its messages?")
    if protect is False:
        # No `up` is needed to lift it: that would fail when a host is gone for good.
        engine.ask("state", "unprotect", "--all", "--yes")
    report = engine.perform("destroy", *_UNASKED, request={})
    print("The cluster is removed." if report["changes"] else "There was no cluster to remove.")


@app.command(context_settings=PASS_THROUGH)
def pulumi(
    context: typer.Context, file: FileOption = None, stack: StackOption = DEFAULT_STACK
) -> None:
    """Run the Pulumi CLI on the stack, as in `rabbitry pulumi stack history`."""
    from rabbitry.cli.engine import Engine
    from rabbitry.cli.workspace import Workspace

    engine = Engine(Workspace(stack, file))
    engine.select_stack()
    with engine.started(context.args, {}) as process:
        sys.exit(process.wait())


@app.command()
def env(file: FileOption = None, stack: StackOption = DEFAULT_STACK) -> None:
    """Print shell lines that point plain `pulumi` at the stack: eval "$(rabbitry env)"."""
    from rabbitry.cli.engine import Engine
    from rabbitry.cli.workspace import Workspace

    engine = Engine(Workspace(stack, file))
    engine.select_stack()
    for name, value in engine.variables.items():
        print(f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}")
    print(f'export PATH="$PATH":{shlex.quote(str(engine.program.parent))}')
