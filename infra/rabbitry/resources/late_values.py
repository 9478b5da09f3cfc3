"""Outputs of other resources inside a spec, such as hosts and passwords."""

from collections.abc import Callable, Mapping
from typing import Any

import pulumi

from rabbitry.errors import KeyPath


def substituted(
    data: Any, replacement: Callable[[KeyPath, pulumi.Output[Any]], Any], path: KeyPath = ()
) -> Any:
    if isinstance(data, pulumi.Output):
        return replacement(path, data)
    if isinstance(data, Mapping):
        return {key: substituted(item, replacement, (*path, key)) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [substituted(item, replacement, (*path, n)) for n, item in enumerate(data)]
    return data


class LateValues:
    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data
        self.outputs: dict[KeyPath, pulumi.Output[Any]] = {}
        substituted(data, self.outputs.setdefault)
        if any(path[:2] == ("target", "hosts") for path in self.outputs):
            # A VM's address is known well before it lets anyone in.
            self._data = {**data, "target": {"wait": "5m", **data["target"]}}

    def filled(self, values: Mapping[KeyPath, Any]) -> dict[str, Any]:
        """Where a value is missing, text that passes as a host or a password stands in."""
        stand_ins = {path: f"not-known-yet-{n}" for n, path in enumerate(self.outputs)}
        known = stand_ins | dict(values)
        data: dict[str, Any] = substituted(self._data, lambda path, _: known[path])
        return data

    def resolved(self, finish: Callable[[dict[str, Any]], str]) -> pulumi.Output[str]:
        """Unknown only while a host is: an unknown password must not hide the whole preview."""

        def complete(values: list[Any]) -> Any:
            pairs = zip(self.outputs, values, strict=True)
            known = {path: v for path, v in pairs if not pulumi.contains_unknowns(v)}
            if any(path[0] == "target" for path in self.outputs.keys() - known.keys()):
                return pulumi.UNKNOWN
            return finish(self.filled(known))

        return pulumi.Output.all(*self.outputs.values()).apply(complete, run_with_unknowns=True)
