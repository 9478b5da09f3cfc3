import re

from tests.support.stack import Stack

ODD = 'odd."] --> x[<b>#1; `ไทย`'
SHOP = {
    "exchanges": {"orders.v1": {"delays": "2s"}},
    "queues": {
        "billing.invoice": {"bind": {"orders.v1": "orders.order.*"}, "retry": ["1s", "3s"]},
        "billing-eu.invoice": {"dead_letter": "amq.fanout"},
        ODD: {},
    },
    "services": {"orders": {"publishes": "orders", "sends_to": "billing.invoice"}, "billing": {}},
}


def plain(label):
    return re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label.partition("<br>")[0])


def read(drawing):
    nodes = {
        id_: plain(label) for id_, label in re.findall(r'(v\d+n\d+)[\[({]+"([^"]*)"', drawing)
    }
    arrows = re.findall(r'(v\d+n\d+) [-.=]+>(?:\|"([^"]*)"\|)? (v\d+n\d+)', drawing)
    return set(nodes.values()), {(nodes[a], plain(label), nodes[b]) for a, label, b in arrows}


def test_graph_draws_routes_and_who_may_write_and_read(tmp_path):
    stack = Stack(tmp_path)
    stack.edit(vhosts={"shop": SHOP, "other": {"queues": {"a.b": {}}}})
    drawing = stack.run("graph", "--vhost", "shop").stdout
    nodes, arrows = read(drawing)
    assert drawing.startswith("flowchart LR\n")
    assert arrows == {
        ("orders.v1", "orders.order.*", "billing.invoice"),
        ("orders.v1.delay.2s", "after 2s", "orders.v1"),
        ("billing.invoice", "after retries at 1s, 3s", "billing.invoice.parked"),
        ("billing-eu.invoice", "dead letters", "amq.fanout"),
        ("to.billing.invoice", "", "billing.invoice"),
        ("orders", "writes", "orders.v1"),
        ("orders", "writes", "orders.v1.delay.2s"),
        ("orders", "writes", "to.billing.invoice"),
        ("billing", "writes", "reply.orders"),
        ("billing.invoice", "reads", "billing"),
        ("billing.invoice.parked", "reads", "billing"),
    }
    assert ODD in nodes
    assert "a.b" not in nodes
    assert "did you mean shop?" in stack.run("graph", "--vhost", "shp", status=2).stderr
