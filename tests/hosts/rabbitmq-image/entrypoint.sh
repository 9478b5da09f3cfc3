#!/bin/sh
# As in the official image, the broker gets the volume, its own user and that user's HOME.
set -e
if [ "$1" = rabbitmq-server ] && [ "$(id -u)" = 0 ]; then
  chown --recursive rabbitmq /var/lib/rabbitmq
  HOME=/var/lib/rabbitmq exec setpriv --reuid rabbitmq --regid rabbitmq --clear-groups "$@"
fi
exec "$@"
