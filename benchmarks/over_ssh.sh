#!/usr/bin/env bash
# The ssh scenario, on containers in a network namespace of their own. Needs root on Debian.
set -euo pipefail
cd "$(dirname "$0")/.."

# The namespace has no route out.
.venv/bin/python -c 'from benchmarks import outside; outside.python_programs()'
EXTRA_PACKAGES=python3,python3-pika,python3-requests exec tests/hosts/with-ssh-hosts.sh \
  .venv/bin/python -m benchmarks ssh "$@"
