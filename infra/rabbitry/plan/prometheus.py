"""The scrape config and alert rules for a cluster."""

import json
from collections import defaultdict
from typing import Any

import yaml

from rabbitry.errors import RabbitryError
from rabbitry.plan import node_files
from rabbitry.plan.blueprint import Blueprint
from rabbitry.plan.outputs import address
from rabbitry.plan.topology import expand, names
from rabbitry.spec.base import format_duration

CONFIG, RULES, CA = "prometheus.yml", "alerts.yml", "ca.pem"
MARK = "# Written by `rabbitry monitoring`."


def files(blueprint: Blueprint, seconds_between_scrapes: float) -> dict[str, str]:
    if "prometheus" not in blueprint.nodes[0].ports:
        raise RabbitryError("the cluster serves no metrics; set `metrics: true` and run `up`")
    config = _config(blueprint, format_duration(round(seconds_between_scrapes * 1000)))
    texts = {CONFIG: yaml.safe_dump(config, sort_keys=False), RULES: rules(blueprint)}
    if certificates := blueprint.secrets.certificates:
        texts[CA] = certificates.ca
    return {name: f"{MARK} It replaces this file.\n{text}" for name, text in texts.items()}


def _job(blueprint: Blueprint) -> str:
    return f"rabbitry-{blueprint.spec.name}"


def _config(blueprint: Blueprint, interval: str) -> dict[str, Any]:
    def scrape(name: str, **more: Any) -> dict[str, Any]:
        targets = [
            {
                "targets": [address(node, "prometheus")],
                "labels": {"cluster": blueprint.spec.name, "node": node.label},
            }
            for node in blueprint.nodes
        ]
        tls = {"scheme": "https", "tls_config": {"ca_file": CA}}
        secure = tls if blueprint.secrets.certificates else {}
        return {"job_name": name, **more, **secure, "static_configs": targets}

    families = {"family": ["queue_coarse_metrics", "queue_consumer_count"]}
    return {
        "global": {"scrape_interval": interval, "evaluation_interval": interval},
        "rule_files": [RULES],
        "scrape_configs": [
            scrape(_job(blueprint)),
            scrape(f"{_job(blueprint)}/queues", metrics_path="/metrics/detailed", params=families),
        ],
    }


def rules(blueprint: Blueprint) -> str:
    streams = defaultdict(list)
    for key, body in expand(blueprint.spec, blueprint.version).of("queue"):
        if body["type"] == "stream":
            streams[key.vhost].append(key.name)
    count = len(blueprint.nodes)
    return node_files.render(
        "alerts.yml.j2",
        job=_job(blueprint),
        safe_node_count=min(count, count // 2 + 2),
        replicas=blueprint.replicas,
        streams={_string(vhost): _string(names.one_of(found)) for vhost, found in streams.items()},
    )


def _string(text: str) -> str:
    """In PromQL, and with nothing that could end a line of the YAML block around it."""
    escaped = (
        json.dumps(char)[1:-1] if char.isascii() else f"\\U{ord(char):08x}" for char in text
    )
    return f'"{"".join(escaped)}"'
