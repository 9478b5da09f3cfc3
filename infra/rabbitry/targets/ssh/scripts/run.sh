#!/bin/sh
# Written by rabbitry. Runs the broker or one of its tools, as its user and with its settings.
set -eu
tool=${0##*/}
if [ "$tool" = run ]; then
  tool=$1
  shift
fi
if [ "$(id -u)" = 0 ]; then
  exec runuser -u rabbitmq -- /opt/rabbitry/run "$tool" "$@"
fi

set -a
. /opt/rabbitry/env
runtime=${RABBITRY_RUNTIME:-$RUNTIME}
broker=$runtime
[ -d "$broker/sbin" ] && [ -d "$broker/plugins" ] || broker=$runtime/lib/rabbitmq
PATH=$broker/sbin:$runtime/lib/erlang/bin:$runtime/bin:/usr/local/bin:/usr/bin:/bin
if [ -d "$runtime/lib/erlang" ]; then
  # These were built to lie elsewhere.
  ERL_ROOTDIR=$runtime/lib/erlang
  OPENSSL_CONF=/dev/null
  OPENSSL_MODULES=$runtime/lib/ossl-modules
fi
case $tool in
  erl) ERL_LIBS=$broker/plugins ;;
  rabbitmq-server) RABBITMQ_ALLOW_INPUT=true ;; # the script then becomes the VM
esac
[ -r . ] || cd /
exec "$tool" "$@"
