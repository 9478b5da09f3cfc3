#!/usr/bin/env bash
# Runs a command beside a private engine that has the image of the SSH hosts.
# WITH_APT_REPOSITORY=yes also makes the repository that the hosts install packages from.
set -euo pipefail
cd "$(dirname "$0")/../.."

tests/hosts/engine.sh install
tests/hosts/ssh-downloads.sh
engine=("rabbitry-ssh-$$" "$(mktemp --directory /var/tmp/rabbitry-ssh.XXXXXX)")
trap 'tests/hosts/engine.sh stop "${engine[@]}"' EXIT
tests/hosts/engine.sh start "${engine[@]}"
tests/hosts/base-image.sh "${engine[@]}"
[[ ! ${WITH_APT_REPOSITORY:-} ]] || tests/hosts/apt-repository.sh
tests/hosts/engine.sh run "${engine[@]}" "$@"
