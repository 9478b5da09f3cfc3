#!/usr/bin/env bash
# The ssh target, on containers with systemd and sshd. Arguments go to pytest in place of the suite.
set -euo pipefail
cd "$(dirname "$0")/../.."

engine=(rabbitry-ssh /var/tmp/rabbitry-ssh)
make setup
tests/hosts/engine.sh install
tests/hosts/ssh-downloads.sh
trap 'tests/hosts/engine.sh stop "${engine[@]}"' EXIT
tests/hosts/engine.sh start "${engine[@]}"
tests/hosts/base-image.sh "${engine[@]}"

(($#)) || set -- tests/contract tests/ssh
tests/hosts/engine.sh run "${engine[@]}" .venv/bin/pytest --target ssh "$@"
