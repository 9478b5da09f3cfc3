"""The command table, and the options that all commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rabbitry.errors import RabbitryError

app = typer.Typer(
    name="rabbitry",
    help="Self-hosted RabbitMQ clusters from one file, provisioned with Pulumi.",
    epilog="Exit status: 0 fine, 1 failed or refused, 2 bad input.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

DEFAULT_STACK = "dev"

FileOption = Annotated[
    Path | None,
    typer.Option("--file", "-f", help="The cluster file. Default: the one the stack last used."),
]
StackOption = Annotated[str, typer.Option("--stack", "-s", help="The Pulumi stack.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not preview or ask.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
NodeOption = Annotated[str, typer.Option("--node", "-n", help="A node's number or name.")]

PASS_THROUGH = {
    "allow_extra_args": True,
    "ignore_unknown_options": True,
    "allow_interspersed_args": False,
}
"""For commands whose arguments, from the first word on, are another program's."""


def confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise RabbitryError("there is no terminal to ask on; pass --yes")
    if not typer.confirm(question):
        raise RabbitryError("nothing was changed")
