"""RabbitMQ's command-line tools, for what the management API cannot do."""

import base64
import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any, Protocol

from rabbitry.errors import RabbitryError

TOOLS = (
    "rabbitmqctl",
    "rabbitmq-diagnostics",
    "rabbitmq-plugins",
    "rabbitmq-queues",
    "rabbitmq-streams",
    "rabbitmq-upgrade",
)
_ANSWER = "rabbitry-answer:"


@dataclass(frozen=True)
class Completed:
    status: int
    stdout: str
    stderr: str


class Toolbox(Protocol):
    """Runs one of TOOLS, or `erl` with the broker's plugins folder as ERL_LIBS."""

    def run(
        self, tool: str, arguments: Sequence[str], stdin: str = "", seconds: float | None = 120
    ) -> Completed: ...


def call(
    toolbox: Toolbox, tool: str, *arguments: str, stdin: str = "", seconds: float = 120
) -> str:
    """What the tool printed. Raises its complaint when it fails."""
    done = toolbox.run(tool, arguments, stdin, seconds)
    if done.status != 0:
        # The diagnostics that follow a failed connection show a hash of the cookie.
        complaint = (done.stderr or done.stdout).split("\n\n")[0].strip()[:1000]
        raise RabbitryError(f"{tool} {arguments[0]} failed: {complaint}")
    return done.stdout


def evaluate(toolbox: Toolbox, script: str, data: object = None, seconds: float = 120) -> Any:
    """Run `scripts/<script>.erl` inside the node.

    A script is a sequence of expressions without the final dot. It finds `data` in `Input`
    (maps have binary keys), and its last value comes back through JSON. A line `%include NAME`
    stands for the text of another script.
    """
    program = _program(script, data)
    return _answer(call(toolbox, "rabbitmqctl", "eval", stdin=program, seconds=seconds))


def evaluate_offline(toolbox: Toolbox, script: str, data: object = None) -> Any:
    """As `evaluate`, in a VM of its own that has the broker's libraries but needs no node."""
    read_and_run = (
        "{ok, Forms, _} = io:parse_erl_exprs(''), "
        "{value, Answer, _} = erl_eval:exprs(Forms, []), io:put_chars(Answer), halt()."
    )
    arguments = ("-noshell", "-boot", "start_clean", "-eval", read_and_run)
    return _answer(call(toolbox, "erl", *arguments, stdin=_program(script, data)))


def _text(script: str) -> str:
    body = resources.files("rabbitry.broker").joinpath(f"scripts/{script}.erl").read_text()
    return re.sub(r"(?m)^%include (\w+)$", lambda line: _text(line[1]), body)


def _program(script: str, data: object) -> str:
    # Data travels as base64 on stdin: no text can become code, or show among process arguments.
    # It is compressed because the CLI takes seconds to read a megabyte.
    body = _text(script)
    encoded = base64.b64encode(zlib.compress(json.dumps(data).encode())).decode()
    code = " ".join(line for line in body.splitlines() if not line.lstrip().startswith("%"))
    return (
        f'Input = rabbit_json:decode(zlib:uncompress(base64:decode("{encoded}"))), '
        f"Json = iolist_to_binary(rabbit_json:encode(begin {code} end)), "
        f'list_to_binary(["{_ANSWER}", base64:encode(Json), "$"]).\n'
    )


def _answer(printed: str) -> Any:
    return json.loads(base64.b64decode(printed.rpartition(_ANSWER)[2].partition("$")[0]))
