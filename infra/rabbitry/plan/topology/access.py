"""Users and their permissions. A service's follow from names alone."""

from collections.abc import Iterable

from rabbitry.errors import Fault, KeyPath, nearest
from rabbitry.plan.topology import names
from rabbitry.plan.topology.messaging import VhostBuilder
from rabbitry.plan.topology.objects import Body, Key, Topology, binding_body
from rabbitry.spec.access import Service, User, UserLimits
from rabbitry.spec.base import Model
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.names import OPERATOR_USERNAME
from rabbitry.spec.topology import Vhost

HASHING = "rabbit_password_hashing_"

_SERVER_NAMED = r"amq\.gen-"
_RESERVED_PREFIXES = ("amq", "rabbitry", "to", "reply")


def limits_body(limits: Model | None) -> Body:
    given = limits.model_dump(exclude_none=True) if limits else {}
    return {key.replace("_", "-"): value for key, value in given.items()}


def _user_body(name: str, tags: list[str], limits: UserLimits | None = None) -> Body:
    return {"name": name, "tags": sorted(set(tags)), "limits": limits_body(limits)}


def add_administrators(topology: Topology, spec: ClusterSpec) -> None:
    topology.add("user", _user_body(spec.admin.username, ["administrator"]), ("admin",))
    everything = dict.fromkeys(("configure", "write", "read"), ".*")
    for key, _ in list(topology.of("vhost")):
        for user in (OPERATOR_USERNAME, spec.admin.username):
            topology.add("permission", {"user": user, "vhost": key.name} | everything)


def add_user(topology: Topology, name: str, user: User) -> None:
    origin = ("users", name)
    body = _user_body(name, user.tags, user.limits)
    if user.password_hash is not None:
        algorithm = HASHING + user.hashing_algorithm
        body |= {"password_hash": user.password_hash, "hashing_algorithm": algorithm}
        if user.password is not None:
            topology.faults.append(Fault(origin, "give password or password_hash, not both"))
    topology.add("user", body, origin)
    for vhost, permission in user.permissions.items():
        who, place = {"user": name, "vhost": vhost}, (*origin, "permissions", vhost)
        topology.add("permission", who | permission.model_dump(exclude={"topics"}), place)
        for exchange, topic in permission.topics.items():
            body = who | {"exchange": exchange} | topic.model_dump()
            topology.add("topic_permission", body, (*place, "topics", exchange))


def _is_under(name: str, prefix: str) -> bool:
    return name == prefix or name.startswith(f"{prefix}.")


def _under(prefixes: Iterable[str]) -> list[str]:
    return [rf"{names.escaped(prefix)}(?:\.|$)" for prefix in prefixes]


def _exactly(found: Iterable[str]) -> list[str]:
    listed = list(found)
    return [f"{names.one_of(listed)}$"] if listed else []


def _but_not(excluded: Iterable[str], branches: list[str]) -> list[str]:
    guard = "".join(f"(?!{pattern})" for pattern in _exactly(excluded))
    return [guard + branch for branch in branches]


def _pattern(branches: list[str]) -> str:
    return f"^(?:{'|'.join(branches)})" if branches else "^$"


class Services:
    """The services of one vhost. A permission cannot tell an exchange from a queue of its name."""

    def __init__(self, builder: VhostBuilder, vhost: Vhost) -> None:
        self.builder, self.topology = builder, builder.topology
        self.name, self.vhost = builder.vhost, vhost
        here = [key for key in self.topology.objects if key.vhost == self.name]
        self.queues = {key.name for key in here if key.kind == "queue"}
        self.exchanges = {key.name for key in here if key.kind == "exchange"}

    def add(self) -> None:
        for name, service in self.vhost.services.items():
            origin = ("vhosts", self.name, "services", name)
            self._check(name, service, origin)
            self.topology.add("user", _user_body(name, [], service.limits), origin)
            self._add_ways_out(name, service, origin)
            who = {"user": name, "vhost": self.name}
            self.topology.add("permission", who | self._permission(name, service), origin)

    def _fault(self, path: KeyPath, message: str) -> None:
        self.topology.faults.append(Fault(path, message))

    def _check(self, name: str, service: Service, origin: KeyPath) -> None:
        for prefix in (name, *service.publishes, *service.subscribes):
            if prefix.partition(".")[0] in _RESERVED_PREFIXES:
                self._fault(origin, f"{prefix} is reserved, and cannot be a service or a domain")
        for other in self.vhost.services:
            if name.startswith(f"{other}."):
                self._fault(origin, f"the service {other} could read this one's queues; rename it")
        if service.subscribes and not service.declares:
            self._fault((*origin, "subscribes"), "needs `declares: true`")
        for key, queues in (("sends_to", service.sends_to), ("reads", service.reads)):
            for queue in queues:
                if queue not in self.queues and queue not in self.vhost.queues:
                    hint = nearest(queue, self.vhost.queues)
                    self._fault((*origin, key), f"no queue {queue} in this vhost{hint}")

    def _add_ways_out(self, name: str, service: Service, origin: KeyPath) -> None:
        place = (*origin, "sends_to")
        for queue in service.sends_to:
            inbox = self.builder.helper_exchange(names.inbox(queue), "fanout", place)
            kind = "queue" if queue in self.queues else "exchange"
            if queue in self.queues or queue in self.vhost.queues:
                body = binding_body(inbox.name, Key(kind, self.name, queue))
                self.topology.add("binding", body, place)
        if service.sends_to:
            self.builder.helper_exchange(names.replies(name), "direct", place)

    def _permission(self, name: str, service: Service) -> Body:
        own = _under([name])
        own_exchanges = [each for each in self.exchanges if _is_under(each, name)]
        askers = [
            asker
            for asker, other in self.vhost.services.items()
            if any(_is_under(queue, name) or queue in service.reads for queue in other.sends_to)
        ]
        ways_out = [*map(names.inbox, service.sends_to), *map(names.replies, askers)]
        configure: list[str] = []
        write = _under(service.publishes) + _exactly(ways_out)
        read = own + _exactly(self._read_by_name(service))
        if service.declares:
            own_queues = [each for each in self.queues if _is_under(each, name)]
            configure = [*_but_not(own_exchanges + own_queues, own), _SERVER_NAMED]
            write += [*_but_not(own_exchanges, own), _SERVER_NAMED]
            read += [_SERVER_NAMED, *_exactly(self._sources(name, service))]
        return {"configure": _pattern(configure), "write": _pattern(write), "read": _pattern(read)}

    def _read_by_name(self, service: Service) -> list[str]:
        counts = {
            name: getattr(self.vhost.queues.get(name), "partitions", 0) for name in service.reads
        }
        return [each for name, count in counts.items() for each in names.partitions(name, count)]

    def _sources(self, name: str, service: Service) -> set[str]:
        """The exchanges that a service may bind its run-time queues to."""
        queues = [queue for each, queue in self.vhost.queues.items() if _is_under(each, name)]
        found = {source for queue in queues for source in queue.bind}
        for domain in service.subscribes:
            found |= {each for each in self.exchanges if _is_under(each, domain)}
        found -= {key.name for key in self.topology.helpers if key.vhost == self.name}
        if service.sends_to:
            found.add(names.replies(name))
        return found - self.queues
