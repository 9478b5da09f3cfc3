# Comes before every script.
set -eu
umask 022
cd /
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

fail() {
  echo "$*" >&2
  exit 1
}

# Differs after a reboot, also that of a container.
boot_mark() {
  echo "$(cat /proc/sys/kernel/random/boot_id) $(cut -d' ' -f22 /proc/1/stat)"
}

# A script whose connection was cut runs on. This waits for it.
one_at_a_time() {
  exec 9>/run/rabbitry.lock
  flock -w 900 9 || fail "another run of rabbitry is still at work here"
}

# put_files USER FOLDER, with an archive on stdin. Each file is whole on disk before it gets its
# name. The work is done as USER, so that no link in that user's folder can lead root astray.
put_files() {
  runuser -u "$1" -- sh -euc '
    draft=$(mktemp -d "$1/.incoming.XXXXXX")
    trap "rm -rf \"\$draft\"" EXIT
    tar -xmf - -C "$draft" --no-same-owner
    rm "$draft/.complete"
    find "$draft" -type f -exec sync {} +
    find "$draft" -type f -exec mv -ft "$1" {} +
    sync "$1"
  ' put_files "$2"
}

# has_text PATH TEXT
has_text() {
  printf %s "$2" | cmp -s - "$1"
}

# put_text PATH MODE TEXT, for root's own files. An equal one is left alone.
put_text() {
  has_text "$1" "$3" && return
  printf %s "$3" >"$1.rabbitry-new"
  chmod "$2" "$1.rabbitry-new"
  sync "$1.rabbitry-new"
  mv -f "$1.rabbitry-new" "$1"
}
