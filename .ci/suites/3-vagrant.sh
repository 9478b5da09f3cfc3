#!/usr/bin/env bash
# Vagrant with its Docker provider, on a private engine. Arguments go to pytest in place of the suite.
set -euo pipefail
cd "$(dirname "$0")/../.."

make setup
tests/hosts/engine.sh install
command -v vagrant >/dev/null || {
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends vagrant
}
tests/hosts/ssh-downloads.sh
engine=("rabbitry-vagrant-$$" "$(mktemp --directory /var/tmp/rabbitry-vagrant.XXXXXX)")
trap 'tests/hosts/engine.sh stop "${engine[@]}"' EXIT
tests/hosts/engine.sh start "${engine[@]}"
tests/hosts/base-image.sh "${engine[@]}"

(($#)) || set -- tests/vagrant
tests/hosts/engine.sh run "${engine[@]}" .venv/bin/pytest "$@"
