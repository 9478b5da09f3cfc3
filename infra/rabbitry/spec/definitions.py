"""Reading RabbitMQ's own definitions exports."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo
from pydantic.json_schema import SkipJsonSchema

from rabbitry.errors import BadInput
from rabbitry.spec.base import Model, absolute_path
from rabbitry.spec.names import Name
from rabbitry.spec.source import DEEPEST_NESTING, read_bounded


def read_definitions(file: Path) -> dict[str, Any]:
    """Raises BadInput."""
    too_deep = BadInput(f"{file} is nested deeper than the limit of {DEEPEST_NESTING} levels")
    try:
        document = json.loads(read_bounded(file), parse_constant=_not_json)
    except json.JSONDecodeError as error:
        raise BadInput(f"{file}:{error.lineno}: not valid JSON: {error.msg}") from None
    except UnicodeDecodeError as error:
        raise BadInput(f"{file} is not UTF-8 text: {error.reason}") from None
    except ValueError as error:
        raise BadInput(f"{file}: not valid JSON: {error}") from None
    except RecursionError:
        raise too_deep from None
    if not isinstance(document, dict):
        raise BadInput(f"{file} is not a definitions export: those are one JSON object")
    level: list[Any] = [document]
    for _ in range(DEEPEST_NESTING):
        values = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for group in values for value in group if isinstance(value, dict | list)]
    if level:
        raise too_deep
    return document


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not a number")


class DefinitionsFile(Model):
    """A file from `rabbitmqctl export_definitions` or the management UI."""

    file: str
    """Its path, relative to the cluster file."""
    vhost: Name | None = None
    """Where its objects go, if it is the export of a single vhost."""
    content: SkipJsonSchema[dict[str, Any]] = Field(default={}, repr=False)


def _with_content(entry: Any, info: ValidationInfo) -> Any:
    entry = {"file": entry} if isinstance(entry, str) else entry
    if not isinstance(entry, dict) or "content" in entry or not isinstance(entry.get("file"), str):
        return entry
    try:
        return entry | {"content": read_definitions(Path(absolute_path(entry["file"], info)))}
    except BadInput as error:
        raise ValueError(str(error)) from None


Definitions = Annotated[
    DefinitionsFile, BeforeValidator(_with_content, json_schema_input_type=str | DefinitionsFile)
]
