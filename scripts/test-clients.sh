#!/usr/bin/env bash
# Runs OpenAI's Python client and a Go client against packmul serve, on tiny models.
#
# usage: scripts/test-clients.sh PYTHON, where PYTHON has the package openai
set -euo pipefail
cd "$(dirname "$0")/.."

python=${1:?usage: scripts/test-clients.sh PYTHON}
work=$(mktemp -d)
go build -o "$work/packmul" ./cmd/packmul
export OPENAI_API_KEY=test-key NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
PACKMUL_API_KEYS=$OPENAI_API_KEY env -C models/testdata "$work/packmul" serve -listen 127.0.0.1:0 -ctx 4096 \
	qwen2-window mpnet bert-reranker 2>"$work/log" &
server=$!
trap 'kill "$server"; rm -rf "$work"' EXIT
until OPENAI_BASE_URL=$(grep -os 'http://[^ ]*' "$work/log"); do
	kill -0 "$server" || { cat "$work/log" && exit 1; }
	sleep 0.1
done
export OPENAI_BASE_URL
"$python" clients/client.py
go test -C clients -count=1 ./...
