"""What the `rabbitry` command and the Pulumi run that it starts tell each other.

Under plain `pulumi` there is no command, and all of this does nothing.
"""

import json
import os
from pathlib import Path
from typing import Any

_PID, _REQUEST, _REPORT = "RABBITRY_COMMAND_PID", "RABBITRY_REQUEST", "RABBITRY_REPORT"


def environment(request: dict[str, Any], report_file: Path) -> dict[str, str]:
    return {_PID: str(os.getpid()), _REQUEST: json.dumps(request), _REPORT: str(report_file)}


def command_pid() -> int | None:
    return int(os.environ[_PID]) if _PID in os.environ else None


def request() -> dict[str, Any]:
    found: dict[str, Any] = json.loads(os.environ.get(_REQUEST, "{}"))
    return found


def report(**facts: Any) -> None:
    """Never secrets."""
    if _REPORT in os.environ:
        with Path(os.environ[_REPORT]).open("a") as stream:
            print(json.dumps(facts), file=stream)


def read_report(report_file: Path) -> dict[str, Any]:
    lines = report_file.read_text().splitlines()
    return {key: value for line in lines for key, value in json.loads(line).items()}
