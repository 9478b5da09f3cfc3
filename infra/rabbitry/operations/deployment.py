"""A blueprint together with the ways to reach its nodes."""

from rabbitry.broker.management import Endpoint, Management, Unreachable
from rabbitry.concurrency import in_parallel
from rabbitry.plan.blueprint import Blueprint, Login, Node
from rabbitry.spec.cluster import OPERATOR_USERNAME
from rabbitry.targets import target_of
from rabbitry.targets.host import Host, Observation


class Deployment:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.spec = blueprint.spec
        self.nodes = blueprint.nodes
        self.known_nodes = [*blueprint.nodes, *blueprint.departing]
        self.patience = blueprint.spec.patience / 1000
        self.target = target_of(blueprint.spec)
        self._hosts = {node.name: self.target.host(blueprint, node) for node in self.known_nodes}
        self._apis: dict[Endpoint, Management] = {}

    def host(self, node: Node) -> Host:
        return self._hosts[node.name]

    def observe(self) -> dict[str, Observation]:
        """By node name, departing nodes included."""
        seen = in_parallel(lambda host: host.observe(), self._hosts.values())
        return dict(zip(self._hosts, seen, strict=True))

    def endpoint(self, node: Node, listener: str, login: Login | None = None) -> Endpoint:
        """With rabbitry's own login unless another is given."""
        host, port = self.host(node).reach(listener)
        if login:
            return Endpoint(host, port, login.username, login.password)
        return Endpoint(host, port, OPERATOR_USERNAME, self.blueprint.secrets.operator_password)

    def api(self, node: Node | None = None) -> Management:
        """The node's management API, or that of the first node that answers."""
        endpoint = self.endpoint(node or self.answering_node(), "management")
        if endpoint not in self._apis:
            self._apis[endpoint] = Management(endpoint)
        return self._apis[endpoint]

    def answering_node(self) -> Node:
        for node in self.known_nodes:
            try:
                self.api(node).get("whoami", seconds=10)
            except Unreachable:
                continue
            return node
        raise Unreachable("no node answers; `rabbitry up` starts those that are down")
