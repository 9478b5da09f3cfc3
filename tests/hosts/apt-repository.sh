#!/usr/bin/env bash
# A signed apt repository of Debian's RabbitMQ and HAProxy, with all that the base image lacks.
# Its component `next` has the same package as release 3.10.9, to upgrade to.
# Run base-image.sh first. The repository is ~/.cache/rabbitry-tests/apt; its key is key.asc there.
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/rabbitry-tests
[[ ! -d $cache/apt ]] || exit 0

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends apt-utils gnupg

work=$(mktemp -d)
export GNUPGHOME=$work/gnupg
trap 'gpgconf --kill gpg-agent; rm -rf "$work"' EXIT
mkdir -m 700 "$GNUPGHOME"
mkdir -p "$work"/apt/{main/partial,next,dists/bookworm/{main,next}/binary-amd64}
cd "$work/apt"

images=("$cache"/base-*.tar)
tar -xOf "${images[0]}" ./var/lib/dpkg/status >"$work/status"
apt-get install -qq --yes --download-only --no-install-recommends -o APT::Sandbox::User=root \
  -o "Dir::State::status=$work/status" -o "Dir::Cache=$work" -o "Dir::Cache::archives=$PWD/main" \
  rabbitmq-server haproxy
rm -r main/partial main/lock
# apt reads the % of a downloaded file's name as an escape.
for file in main/*%*; do mv "$file" "${file//%/_}"; done

dpkg-deb --raw-extract main/rabbitmq-server_*.deb "$work/next"
(
  cd "$work/next"
  mv usr/lib/rabbitmq/lib/rabbitmq_server-3.10.{8,9}
  sed -i 's/^Version: 3.10.8/Version: 3.10.9/' DEBIAN/control
  rm DEBIAN/md5sums
  for link in usr/lib/rabbitmq/bin/*; do
    [[ ! -L $link ]] || ln -sf "$(readlink "$link" | sed s/3.10.8/3.10.9/)" "$link"
  done
)
dpkg-deb --build -Znone "$work/next" next >/dev/null

for component in main next; do
  apt-ftparchive packages $component >dists/bookworm/$component/binary-amd64/Packages
done
apt-ftparchive -o APT::FTPArchive::Release::Codename=bookworm release dists/bookworm >"$work/Release"
for name in key other-key; do
  gpg --quiet --batch --passphrase '' --quick-generate-key "<$name@example.org>" ed25519 sign never
  gpg --quiet --armor --export "<$name@example.org>" >"$name.asc"
done
gpg --quiet --local-user '<key@example.org>' --clearsign <"$work/Release" >dists/bookworm/InRelease
mv "$work/apt" "$cache/apt.partial"
mv "$cache/apt.partial" "$cache/apt"
