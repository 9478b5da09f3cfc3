"""The commands for keeping an eye on a cluster."""

import json as json_text
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rabbitry.cli.app import DEFAULT_STACK, FileOption, JsonOption, StackOption, app
from rabbitry.cli.commands.smoke import seconds_in
from rabbitry.errors import BadInput, RabbitryError

if TYPE_CHECKING:
    from rabbitry.verify.status import Status

_CLEAR_SCREEN = "\x1b[H\x1b[J"


@app.command()
def status(
    file: FileOption = None,
    stack: StackOption = DEFAULT_STACK,
    json: JsonOption = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Repeat until Ctrl-C.")] = False,
    timeout: Annotated[str, typer.Option(help="After which a node counts as silent.")] = "5s",
    interval: Annotated[str, typer.Option(help="Between two looks of --watch.")] = "2s",
    top: Annotated[int, typer.Option(min=0, help="How many of the deepest queues.")] = 5,
) -> None:
    """Show nodes, alarms, leaders and the deepest queues. Exits with 1 on a problem."""
    from rabbitry.cli.printing import print_json
    from rabbitry.cli.stack_state import open_deployment

    pause, seconds = seconds_in("--interval", interval), seconds_in("--timeout", timeout)
    deployment = open_deployment(stack, file)
    from rabbitry.verify.status import take

    if not watch:
        found = take(deployment, top, seconds)
        if json:
            print_json(asdict(found))
        else:
            _print(found)
        raise typer.Exit(1 if found.problems else 0)
    with suppress(KeyboardInterrupt):
        while True:
            found = take(deployment, top, seconds)
            if json:
                print(json_text.dumps(asdict(found), ensure_ascii=False))
            else:
                print(_CLEAR_SCREEN if sys.stdout.isatty() else "\n", end="")
                print(time.strftime("%H:%M:%S"), end=" ")
                _print(found)
            sys.stdout.flush()
            time.sleep(pause)


def _print(found: "Status") -> None:
    from rabbitry.cli.printing import print_table, printable

    print(f"{found.name}: {'needs attention' if found.problems else 'healthy'}")
    nodes: list[tuple[object, ...]] = [
        (n.label, n.state, n.version, ", ".join(n.alarms) or "-", n.leaders) for n in found.nodes
    ]
    for label, passes in found.balancers.items():
        nodes.append((label, "running" if passes else "silent", "-", "-", "-"))
    print_table(("node", "state", "version", "alarms", "leaders"), nodes)
    if found.queues is not None:
        print(
            f"\nqueues: {found.queues}, messages: {found.messages}, "
            f"parked: {found.parked}, unroutable: {found.unroutable}"
        )
    if found.deepest:
        rows = [(q.vhost, q.name, q.type, q.ready, q.unacked, q.consumers) for q in found.deepest]
        headings = ("vhost", "queue", "type", "ready", "unacked", "consumers")
        print_table(headings, rows)
    if found.problems:
        print("", *(f"! {printable(problem)}" for problem in found.problems), sep="\n")


@app.command()
def monitoring(
    folder: Annotated[Path, typer.Argument(help="Where to write.")] = Path("monitoring"),
    file: FileOption = None,
    stack: StackOption = DEFAULT_STACK,
    interval: Annotated[str, typer.Option(help="Between two scrapes.")] = "15s",
) -> None:
    """Write a Prometheus config that scrapes the cluster, with alert rules."""
    from rabbitry.cli.stack_state import open_deployment

    seconds = seconds_in("--interval", interval)
    blueprint = open_deployment(stack, file).blueprint
    from rabbitry.plan import prometheus

    files = {folder / name: text for name, text in prometheus.files(blueprint, seconds).items()}
    try:
        for path in files:
            if path.exists() and not path.read_bytes().startswith(prometheus.MARK.encode()):
                raise RabbitryError(f"{path} is not rabbitry's to replace; name another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BadInput(f"cannot write {error.filename}: {error.strerror}") from None
    print(f"Wrote {', '.join(map(str, files))}.")
    print(f"Next: prometheus --config.file {folder / prometheus.CONFIG}")
