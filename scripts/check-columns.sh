#!/usr/bin/env bash
# Fails if a line of Go is over 120 columns, with a tab as four. The files in scripts/wide-files.txt are let off.
set -euo pipefail
cd "$(dirname "$0")/.."
export LC_ALL=C.UTF-8

wide=$(git ls-files '*.go' | grep -vxFf scripts/wide-files.txt | grep -v _gen_ | while read -r file; do
	sed 's/\t/    /g' "$file" | grep -HnE --label="$file" '^.{121}' || true
done)
[[ -z $wide ]] || {
	printf 'These lines are over 120 columns:\n%s\n' "$wide" >&2
	exit 1
}
