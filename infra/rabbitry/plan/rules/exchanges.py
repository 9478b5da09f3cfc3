"""Rules about the cost of routing."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rabbitry.plan.rules.findings import Finding
from rabbitry.plan.rules.holdings import Holdings, about
from rabbitry.plan.rules.routing import Routes
from rabbitry.plan.topology.objects import BUILT_IN_EXCHANGES, Body, Key

MOST_HEADER_BINDINGS = 20
MOST_COPIES = 20


def _type_of(holdings: Holdings, exchange: Key) -> str | None:
    body = holdings.topology.objects.get(exchange)
    return body["type"] if body else BUILT_IN_EXCHANGES.get(exchange.name)


def many_header_bindings(holdings: Holdings) -> Iterator[Finding]:
    counts = Counter((key.vhost, key.detail[0]) for key in holdings.own("binding"))
    for (vhost, name), count in counts.items():
        key = Key("exchange", vhost, name)
        is_headers = _type_of(holdings, key) == "headers"
        if count > MOST_HEADER_BINDINGS and is_headers and key not in holdings.topology.helpers:
            yield about(key, f"{count:,} bindings")


def wide_fan_out(holdings: Holdings) -> Iterator[Finding]:
    bindings: dict[str, dict[str, list[Body]]] = defaultdict(lambda: defaultdict(list))
    for key, binding in holdings.own("binding").items():
        bindings[key.vhost][binding["source"]].append(binding)
    for vhost, by_source in bindings.items():
        keys = {name: Key("exchange", vhost, name) for name in by_source}
        types = {name: kind for name, key in keys.items() if (kind := _type_of(holdings, key))}
        routes = Routes(types, by_source)
        for name, key in keys.items():
            if key in holdings.topology.helpers:
                continue
            if widest := routes.first_wider_than(name, MOST_COPIES):
                routing_key, count = widest
                message = f"the key {routing_key}" if routing_key else "a message"
                yield about(key, f"{message} reaches {count:,} queues")
