"""Messages per second, as RabbitMQ's PerfTest sees them."""

import os
import re
import statistics
import subprocess
from collections.abc import Sequence
from urllib.parse import quote

from benchmarks import outside
from rabbitry.broker.management import Endpoint, Management, route

VHOST = "perf"
_SECONDS = 12
_SECONDS_TO_WARM_UP = 4
_USUAL = f"--predeclared --skip-binding-queues --size 1000 --time {_SECONDS} --shutdown-timeout 1"
_SAMPLE = re.compile(r"time ([0-9.]+) s,.* received: ([0-9.]+) msg/s")


def rate(amqp: Endpoint, api: Management, queues: Sequence[str], options: str) -> float:
    """Of messages that reach a consumer. The queues are left empty."""
    login = f"{amqp.username}:{quote(amqp.password, safe='')}"
    done = subprocess.run(
        [*outside.perftest(), *_USUAL.split(), "--queue", ",".join(queues), *options.split()],
        env=os.environ | {"URI": f"amqp://{login}@{amqp.host}:{amqp.port}/{VHOST}"},
        capture_output=True,
        text=True,
    )
    samples = _SAMPLE.findall(done.stdout)
    rates = [float(each) for second, each in samples if float(second) > _SECONDS_TO_WARM_UP + 0.5]
    if not any(rates):
        raise RuntimeError(f"PerfTest received nothing: {done.stdout[-2000:]}{done.stderr}")
    for queue in queues:
        api.delete(route("queues", VHOST, queue, "contents"))
    return statistics.mean(rates)
