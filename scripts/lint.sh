#!/usr/bin/env bash
# Every static check. It needs golangci-lint, shellcheck, actionlint, ruff and mypy. Builds
# with -tags acl are checked for each env file that is given.
set -euo pipefail
cd "$(dirname "$0")/.."

unformatted=$(gofmt -l .)
[[ -z $unformatted ]] || {
	echo "gofmt would change: $unformatted" >&2
	exit 1
}
scripts/check-columns.sh
shellcheck scripts/*.sh peers/*.sh .ci/run
actionlint .github/workflows/*.yml
python=(clients/*.py examples/ranker/*.py examples/ranker/testdata/*.py peers/*.py testdata/*.py models/testdata/*.py)
ruff check --no-cache --select E4,E7,E9,F,ANN "${python[@]}"
mypy --cache-dir /dev/null --disallow-untyped-defs --ignore-missing-imports "${python[@]}"

generated=$(mktemp -d)
# A shared cache replays findings from other checkouts, whose nolint comments may be gone.
GOLANGCI_LINT_CACHE=$(mktemp -d)
export GOLANGCI_LINT_CACHE
trap 'rm -rf "$generated" "$GOLANGCI_LINT_CACHE"' EXIT
go run -C tools ./asmgen -out "$generated"
for file in "$generated"/*/*; do
	cmp "$file" "internal/engine/${file#"$generated"/}" || {
		echo "generated code is stale: run make generate" >&2
		exit 1
	}
done

for module in . tools clients peers/gomlx; do
	(cd $module && go mod tidy -diff && golangci-lint run)
done

# Compiling the dependencies for each system is most of the time here. So other
# systems skip optimisation, and the tags are vetted where they make a difference.
export CGO_ENABLED=0
for arch in amd64 arm64; do
	GOARCH=$arch go vet ./...
	for tags in purego noacl acl,noacl; do
		GOARCH=$arch go vet -tags $tags ./acl ./cgo ./onednn ./linear ./matmul ./nn ./internal/engine/...
	done
done
for target in darwin/amd64 windows/arm64; do
	GOOS=${target%/*} GOARCH=${target#*/} go build -gcflags='all=-N -l' ./linear ./matmul ./nn ./weights ./loadgen
done
for target in darwin/arm64 windows/amd64; do
	GOOS=${target%/*} GOARCH=${target#*/} go vet -gcflags='all=-N -l' ./...
done
mapfile -t tagged < <(git grep -lE '^//go:build.*acl' -- '*.go' | xargs dirname | sort -u | sed 's|^|./|')
for env in "$@"; do
	# shellcheck disable=SC1090 # written by the build scripts
	(. "$env" && go vet -tags acl "${tagged[@]}" && golangci-lint run --build-tags acl "${tagged[@]}")
done
