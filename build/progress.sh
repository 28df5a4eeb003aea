#!/usr/bin/env bash
# Runs a command that builds Go programs, and shows that it is getting somewhere.
set -euo pipefail

echo "Building. The first build compiles Kubernetes itself: allow about 15 minutes on two cores. Later ones take seconds."
# With -v, Go names each package that it compiles.
GOFLAGS="$(go env GOFLAGS) -v" "$@" 2>&1 | {
	declare -i compiled=0 shown=0
	while IFS= read -r line; do
		if [[ ! $line =~ ^[a-z][[:alnum:]._/-]*$ ]]; then
			printf '%s\n' "$line"
		elif ((++compiled && SECONDS - shown >= 10)); then
			shown=$SECONDS
			printf '[%4ds] %d packages compiled; a first build has about 2600\n' "$SECONDS" "$compiled"
		fi
	done
}
