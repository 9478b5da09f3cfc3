#!/usr/bin/env bash
# Fetches what the SSH and Vagrant tests need, since their namespace has no route out.
set -euo pipefail
cd "$(dirname "$0")/../.."

command -v ssh-agent >/dev/null || {
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends openssh-client
}
.venv/bin/python - <<'PYTHON'
from rabbitry.cli.engine import Engine
from rabbitry.cli.workspace import Workspace
from rabbitry.targets import conda
from rabbitry.targets.runtime import Runtime

print(Engine(Workspace("dev")).program)
print(conda.prefix("actionlint", conda.fetch("actionlint", "1")))
for release in ("3.13.7", "4.2.5"):
    print(Runtime.fetch(release, "linux-64").root)
PYTHON
