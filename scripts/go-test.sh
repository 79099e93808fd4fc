#!/usr/bin/env bash
# go test, which also appends each skipped test and its reason to the file $SKIPS.
set -euo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT
if ! go test "$@" -count=1 -v >"$log" 2>&1; then
	grep -avE '^(=== | *--- PASS)' "$log"
	exit 1
fi
grep -a '^ok' "$log"
awk '/--- SKIP/ {print $3 ": " reason} /^ +[a-z_0-9]+\.go:[0-9]+: / {reason = $0; sub(/^ +[^ ]+ /, "", reason)}' "$log" >>"${SKIPS:-/dev/stdout}"
