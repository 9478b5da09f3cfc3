#!/usr/bin/env bash
# RabbitMQ from conda-forge, laid out like the official image, as rabbitry-test/rabbitmq:RELEASE.
#
#   rabbitmq-image.sh NAME DIR RELEASE PREFIX
#
# NAME and DIR are those of engine.sh, whose engine must have the base image. PREFIX is the folder
# that conda-forge's rabbitmq-server RELEASE is installed in.
set -euo pipefail

here=$(dirname "$0")
release=$3 prefix=$4

tar --create --directory "$here/rabbitmq-image" . --directory "$prefix" \
  --exclude 'lib/erlang/lib/*/src' --exclude 'lib/erlang/lib/*/doc' --exclude '*.a' \
  --exclude lib/perl5 lib |
  DOCKER_BUILDKIT=0 "$here/engine.sh" run "$1" "$2" docker build --quiet --network none \
    --build-arg "RELEASE=$release" --tag "rabbitry-test/rabbitmq:$release" - >/dev/null
