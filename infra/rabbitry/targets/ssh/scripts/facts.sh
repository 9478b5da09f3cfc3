# What preflight asks of a host, as key=value lines. Changes nothing.
echo "clock=$(date +%s.%N)"
echo "system=$(uname -s)"
echo "architecture=$(uname -m)"
[ "$(uname -s)" = Linux ] || exit 0
echo "machine=$(cat /proc/sys/kernel/random/boot_id) $(readlink /proc/self/ns/net)"
echo "glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null | cut -d' ' -f2)"
[ ! -d /run/systemd/system ] || echo systemd=yes
for program in apt-get awk bash cmp erl find flock gzip haproxy runuser sha256sum tar timeout useradd; do
  if command -v $program >/dev/null; then echo "program=$program"; fi
done

grep '^MemTotal:' /proc/meminfo | { read -r _ kilobytes _ && echo "memory=$((kilobytes * 1024))"; }
grep -sx '[0-9]*' /sys/fs/cgroup/memory.max | sed 's/^/memory=/'

free_bytes() {
  folder=$1
  while [ ! -d "$folder" ]; do folder=$(dirname "$folder"); done
  df --block-size=1 --output=avail "$folder" | tail -n 1 | tr -d ' '
}
echo "free_for_data=$(free_bytes "$DATA_DIR")"
echo "free_for_programs=$(free_bytes "$RUNTIME")"

cat /opt/rabbitry/owner "$DATA_DIR/owner" 2>/dev/null | sort -u | sed 's/^/owner=/'
broker_uid=none
if [ -f /opt/rabbitry/owner ]; then
  broker_uid=$(id -u rabbitmq 2>/dev/null || echo none)
else
  for found in /etc/systemd/system/rabbitmq-server.service /usr/lib/rabbitmq/bin/rabbitmq-server \
    /lib/systemd/system/rabbitmq-server.service "$(command -v rabbitmq-server)"; do
    [ ! -e "$found" ] || echo "foreign=$found"
  done
  for found in /etc/rabbitmq /var/lib/rabbitmq/mnesia /opt/rabbitry "$LOGS"; do
    [ -z "$(ls -A "$found" 2>/dev/null)" ] || echo "foreign=$found"
  done
fi
if [ ! -f "$DATA_DIR/owner" ] && [ -e "$DATA_DIR" ]; then
  [ -z "$(ls -A -I 'removed-*' -I lost+found "$DATA_DIR")" ] || echo "foreign=$DATA_DIR"
fi

grep -hs ' 0A ' /proc/net/tcp /proc/net/tcp6 | while read -r _ address _ _ _ _ _ uid _; do
  [ "$uid" = "$broker_uid" ] || echo "taken=$((0x${address##*:}))"
done
