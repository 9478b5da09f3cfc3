# RabbitMQ from apt. Each call ends with the name of one of these functions.
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
apt_options="-o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold"
apt_record=/opt/rabbitry/packages-before
apt_keys=/etc/apt/keyrings/rabbitry
apt_sources=/etc/apt/sources.list.d/rabbitry.list
apt_pins=/etc/apt/preferences.d/rabbitry

# Output goes to a file, so that a cut connection cannot interrupt dpkg.
quietly() {
  apt_log=$(mktemp)
  if "$@" </dev/null >"$apt_log" 2>&1 9>&-; then apt_status=0; else apt_status=$?; fi
  [ "$apt_status" = 0 ] || tail -n 12 "$apt_log" >&2
  rm "$apt_log"
  return "$apt_status"
}

apt_get() {
  quietly apt-get $apt_options --quiet --yes --no-install-recommends "$@"
}

broker_packages() {
  dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' rabbitmq-server 'erlang*' \
    2>/dev/null | awk '$1 != "not-installed" {print $2}'
}

offered() {
  apt-cache $apt_options madison "$1" | awk '$NF == "Packages" {print $3}'
}

# write_sources FILE KEY_FOLDER. $KEYS has a line for each key: its file name, then its base64.
write_sources() {
  mkdir -p "$2"
  echo "$KEYS" | while read -r name key; do
    [ -z "$name" ] || echo "$key" | base64 -d >"$2/$name"
  done
  . /etc/os-release
  put_text "$1" 644 "$(echo "$SOURCES" |
    sed "s|@KEYS@|$2|; s|@DISTRIBUTION@|$ID|g; s|@RELEASE@|${VERSION_CODENAME:-}|g")
"
}

# The versions on offer, found without touching apt's own lists. Complaints go to stderr.
list_releases() {
  command -v apt-get >/dev/null || fail "it has no apt; use \`install: bundle\`"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  chmod 755 "$scratch"
  mkdir -p "$scratch/lists/partial"
  apt_options="$apt_options -o Dir::State::Lists=$scratch/lists -o Dir::Cache=$scratch"
  if [ -n "$SOURCES" ]; then
    write_sources "$scratch/sources.list" "$scratch/keys"
    apt_options="$apt_options -o Dir::Etc::SourceList=$scratch/sources.list"
    apt_options="$apt_options -o Dir::Etc::SourceParts=$scratch/keys"
  fi
  apt-get $apt_options -qq update >&2 </dev/null || true
  offered rabbitmq-server
}

# The newest Erlang within the bound that the broker's package names.
erlang_for() {
  limit=$(apt-cache show "rabbitmq-server=$1" | sed -n 's/.*erlang-base (<< \([^)]*\)).*/\1/p' | head -n 1)
  for candidate in $(offered erlang-base); do
    if [ -z "$limit" ] || dpkg --compare-versions "$candidate" lt "$limit"; then
      echo "$candidate"
      return
    fi
  done
  fail "apt offers no Erlang that RabbitMQ $1 runs on"
}

# A broker that is installed already keeps its files until its own turn to restart.
fetch_packages() {
  one_at_a_time
  [ -f "$apt_record" ] || put_text "$apt_record" 644 "$(broker_packages)"
  if [ -n "$SOURCES" ]; then write_sources "$apt_sources" "$apt_keys"; else rm -f "$apt_sources"; fi
  # One broken repository need not be the one that matters.
  apt_get update || true
  package=$(offered rabbitmq-server | awk -v want="$RELEASE" \
    '{v = $1; sub(/^[0-9]+:/, "", v); sub(/[-+].*/, "", v)} v == want {print; exit}')
  [ -n "$package" ] || fail "apt does not offer RabbitMQ $RELEASE"
  erlang=$(erlang_for "$package")
  put_text "$apt_pins" 644 "Package: rabbitmq-server
Pin: version $package
Pin-Priority: 1001

Package: erlang*
Pin: version $erlang
Pin-Priority: 1001
"
  apt_get install --download-only --allow-downgrades --allow-change-held-packages \
    rabbitmq-server erlang-base
  [ -x /usr/lib/rabbitmq/bin/rabbitmq-server ] || switch_packages
}

is_held() {
  [ -d "$RUNTIME" ] && apt-mark showhold | grep -qx rabbitmq-server
}

switch_packages() {
  if ! is_held; then
    one_at_a_time
    # The broker starts an epmd of its own, inside its unit.
    systemctl mask --quiet epmd.socket epmd.service
    quietly dpkg --configure --pending || true
    apt_get install --allow-downgrades --allow-change-held-packages rabbitmq-server \
      $(broker_packages)
    quietly apt-mark hold $(broker_packages)
    [ -d "$RUNTIME" ] || fail "the package did not put RabbitMQ into $RUNTIME"
  fi
}

remove_packages() {
  [ -f "$apt_record" ] || return 0
  [ -z "$(broker_packages)" ] || quietly apt-mark unhold $(broker_packages)
  apt_get purge $(broker_packages | grep -vxFf "$apt_record" || true)
  systemctl unmask --quiet epmd.socket epmd.service
  rm -rf "$apt_sources" "$apt_pins" "$apt_keys"
}
