# Unpacks the archive on stdin as $RUNTIME, which exists only once it is whole.
parent=${RUNTIME%/*}
mkdir -p "$parent"
rm -rf "$parent"/.incoming.*
draft=$(mktemp -d "$parent/.incoming.XXXXXX")
trap 'rm -rf "$draft"' EXIT
arrived=$(tee "$draft/archive" | sha256sum)
[ "${arrived%% *}" = "$SHA256" ] || fail "the runtime did not arrive whole: its SHA-256 differs"
mkdir "$draft/runtime"
tar -xzf "$draft/archive" -C "$draft/runtime" --no-same-owner
rm "$draft/archive"
echo "$SHA256" >"$draft/runtime/.sha256"
sync -f "$draft"
mv -T "$draft/runtime" "$RUNTIME"
