# Whether hosts reach each other. Each call ends with the name of one of these functions.

# Stands in for the broker on $PORTS, since a firewall's refusal looks like a closed port.
# Prints the process to end; left alone, it ends by itself.
listen() {
  command -v systemd-socket-activate >/dev/null || return 0
  set --
  for port in $PORTS; do set -- "$@" --listen "0.0.0.0:$port"; done
  timeout 30 systemd-socket-activate "$@" --accept /bin/true </dev/null >/dev/null 2>&1 &
  for _ in $(seq 200); do
    if grep -q "$(printf ':%04X 00000000:0000 0A' "$port")" /proc/net/tcp; then
      echo $!
      return
    fi
    sleep 0.01
  done
}

stop_listening() {
  kill "$PROCESS" 2>/dev/null || true
  for port in $PORTS; do
    while grep -q "$(printf ':%04X 00000000:0000 0A' "$port")" /proc/net/tcp; do sleep 0.01; done
  done
}

address_of() {
  getent ahostsv4 "$1" | head -n 1 | cut -d' ' -f1
}

# A line for each of $PEERS and $PORTS: the peer, the port, the peer's IP address, the outcome.
probe() {
  for peer in $PEERS; do
    for port in $PORTS; do
      {
        ip=$(address_of "$peer")
        if [ -z "$ip" ]; then
          outcome="its name does not resolve"
        elif said=$(timeout 5 bash -c ': <"/dev/tcp/$0/$1"' "$ip" "$port" 2>&1); then
          outcome=open
        else
          outcome=${said##*: }
        fi
        echo "$peer $port ${ip:--} ${outcome:-timed out}"
      } &
    done
  done
  wait
}
