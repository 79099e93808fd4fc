#!/usr/bin/env bash
# Times the operators or the models beside their peers. Use it through make bench-operators or make bench-models.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${1:?usage: peers/compare.sh CACHE operators|models [ARGUMENTS]}
. peers/install.sh
THREADS=$(go run ./cmd/packmul info | awk '/^threads/ {print $2}')
export THREADS
if [[ $2 == operators ]]; then
	go test -c -o out/nn.test ./nn
	"$cache/python-peers/bin/python" peers/operators.py out/nn.test
else
	go build -o out/ ./examples/embed ./examples/llama ./internal/testing/genllama
	"$cache/python-peers/bin/python" peers/models.py "$cache/models" "${@:3}"
fi
