"""What a stack tells its users: URLs and logins."""

from typing import Any
from urllib.parse import quote

from rabbitry.plan.blueprint import MASK, Blueprint, Login, Node


def address(node: Node, listener: str) -> str:
    host = f"[{node.client_host}]" if ":" in node.client_host else node.client_host
    return f"{host}:{node.client_port(listener)}"


def outputs(blueprint: Blueprint, *, show_secrets: bool) -> dict[str, Any]:
    certificates = blueprint.secrets.certificates
    secure = "s" if certificates else ""

    def account(login: Login) -> dict[str, Any]:
        return {"username": login.username, "password": login.password if show_secrets else MASK}

    def amqp_urls(login: Login, vhost: str, nodes: list[Node] = blueprint.nodes) -> list[str]:
        password = quote(login.password, safe="") if show_secrets else MASK
        user, path = quote(login.username, safe=""), quote(vhost, safe="")
        return [
            f"amqp{secure}://{user}:{password}@{address(node, 'amqp')}/{path}" for node in nodes
        ]

    def management_urls(nodes: list[Node]) -> list[str]:
        return [f"http{secure}://{address(node, 'management')}" for node in nodes]

    fronts = blueprint.placement.balancers
    logins = {name: found[-1] for name, found in blueprint.secrets.logins.items()}
    service_vhosts = blueprint.spec.service_vhosts()
    admin = blueprint.spec.admin.username
    return {
        "version": blueprint.placement.version,
        "amqp_urls": amqp_urls(blueprint.admin, "/"),
        "management_urls": management_urls(blueprint.nodes),
        "load_balancer": {
            "addresses": [address(front, "amqp") for front in fronts],
            "amqp_urls": amqp_urls(blueprint.admin, "/", fronts),
            "management_urls": management_urls(fronts),
        },
        "ca": certificates.ca if certificates else "",
        "admin": account(blueprint.admin),
        "services": {
            name: account(logins[name])
            | {
                "amqp_urls": amqp_urls(logins[name], vhost),
                "balanced_urls": amqp_urls(logins[name], vhost, fronts),
            }
            for name, vhost in service_vhosts.items()
            if name in logins
        },
        "users": {
            name: account(login)
            for name, login in logins.items()
            if name != admin and name not in service_vhosts
        },
    }
