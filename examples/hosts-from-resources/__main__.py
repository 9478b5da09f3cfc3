"""A cluster on machines that other resources make, in the same `pulumi up`."""

import pulumi
from machine import Machine

import rabbitry

config = pulumi.Config()

# Any resource with an address will do here, such as aws.ec2.Instance and its private_ip.
machines = [
    Machine(f"mq{number}", config.require("command"))
    for number in range(1, config.get_int("nodes", 3) + 1)
]

cluster = rabbitry.Cluster(
    "orders",
    {
        "name": "orders",
        "protect": config.get_bool("protect", True),
        "target": {
            "kind": "ssh",
            "hosts": [machine.address for machine in machines],
            "user": "deploy",
            "private_key": config.require_secret("ssh_key"),
        },
    },
)

pulumi.export("amqp_urls", cluster.amqp_urls)
pulumi.export("management_urls", cluster.management_urls)
