#!/usr/bin/env bash
# Benchmarks a commit and the working tree with the same flags, and compares them.
set -euo pipefail
cd "$(dirname "$0")/.."

base=${1:?usage: make compare BASE=COMMIT [COMPARE_FLAGS=...]}
shift
commit=$(git rev-parse --quiet --verify "$base^{commit}") || {
	echo "$base is not a commit" >&2
	exit 1
}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/base"
git archive "$commit" | tar -x -C "$work/base"
go build -C "$work/base" -o "$work/old" ./cmd/packmul
go build -o "$work/new" ./cmd/packmul
for side in old new; do
	"$work/$side" bench -peers none -o json "$@" >"$work/$side.json"
done
"$work/new" compare "$work/old.json" "$work/new.json"
