"""examples/shop.yaml, as `up` deployed it and as its services see it."""

import pika

from rabbitry.broker import amqp
from tests.support.topology import next_delivery


def test_services_exchange_a_message_through_their_own_urls(broker):
    services = broker.stack.outputs()["services"]
    orders, billing = (
        pika.Connection(pika.URLParameters(services[name]["amqp_urls"][0]), timeout=60)
        for name in ("orders", "billing")
    )
    publisher = amqp.Publisher(orders)
    publisher.send("orders.v1", "orders.order.created", b"an order")
    assert publisher.wait() == 0
    assert next_delivery(billing.channel(60), "billing.invoice")[2] == b"an order"
    orders.close()
    billing.close()
