#!/usr/bin/env bash
# The ssh target, on containers with systemd and sshd. Arguments go to pytest in place of the suite.
set -euo pipefail
cd "$(dirname "$0")/../.."

make setup
tests/hosts/engine.sh install
tests/hosts/ssh-downloads.sh
engine=("rabbitry-ssh-$$" "$(mktemp --directory /var/tmp/rabbitry-ssh.XXXXXX)")
trap 'tests/hosts/engine.sh stop "${engine[@]}"' EXIT
tests/hosts/engine.sh start "${engine[@]}"
tests/hosts/base-image.sh "${engine[@]}"
tests/hosts/apt-repository.sh

(($#)) || set -- tests/contract tests/day_two tests/ssh
tests/hosts/engine.sh run "${engine[@]}" .venv/bin/pytest --target ssh "$@"
