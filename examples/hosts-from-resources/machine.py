"""A VM from a command of yours, so that the example needs no particular cloud."""

import subprocess
from typing import Any

import pulumi
from pulumi import dynamic


class _Provider(dynamic.ResourceProvider):
    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        printed = subprocess.check_output([props["command"], "create", props["name"]], text=True)
        return dynamic.CreateResult(props["name"], props | {"address": printed.strip()})

    def diff(self, _id: str, olds: dict[str, Any], news: dict[str, Any]) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=False)

    def delete(self, name: str, props: dict[str, Any]) -> None:
        subprocess.check_call([props["command"], "delete", name])


class Machine(dynamic.Resource):
    """`COMMAND create NAME` makes it and prints its address; `COMMAND delete NAME` removes it."""

    address: pulumi.Output[str]

    def __init__(self, name: str, command: str) -> None:
        super().__init__(_Provider(), name, {"name": name, "command": command, "address": None})
