#!/usr/bin/env bash
# Every static check. It needs golangci-lint, shellcheck and actionlint. Builds
# with -tags acl are checked for each env file that is given.
set -euo pipefail
cd "$(dirname "$0")/.."

unformatted=$(gofmt -l .)
[[ -z $unformatted ]] || {
	echo "gofmt would change: $unformatted" >&2
	exit 1
}
shellcheck scripts/*.sh peers/*.sh .ci/run
actionlint .github/workflows/*.yml

generated=$(mktemp -d)
trap 'rm -rf "$generated"' EXIT
go run -C tools ./asmgen -out "$generated"
for file in "$generated"/*; do
	cmp "$file" "internal/kernel/${file##*/}" || {
		echo "generated code is stale: run make generate" >&2
		exit 1
	}
done

for module in . tools peers/gomlx; do
	(cd $module && go mod tidy -diff && golangci-lint run)
done

for target in {linux,darwin,windows}/{amd64,arm64} linux/386; do
	CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/} go vet ./...
	CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/} go build -o /dev/null ./cmd/packmul
done
for tags in purego noacl acl,noacl; do
	for arch in amd64 arm64; do
		CGO_ENABLED=0 GOARCH=$arch go vet -tags $tags ./...
	done
done
for env in "$@"; do
	# shellcheck disable=SC1090 # written by the build scripts
	(. "$env" && go vet -tags acl ./... && golangci-lint run --build-tags acl)
done
